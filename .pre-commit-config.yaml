# The hooks are the tools in .venv, so that they are the versions that CI runs.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types_or: [python, jupyter]}
      - {id: format, name: ruff format, entry: .venv/bin/ruff format, language: system, types_or: [python, jupyter]}
      - {id: pyright, name: pyright, entry: .venv/bin/basedpyright, language: system, types: [python], pass_filenames: false}
