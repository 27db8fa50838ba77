site_name: dmreg
site_description: Dark-matter experiments from a YAML spec
theme:
  name: material
  font: false  # it would come from the network
  features: [content.code.copy, navigation.sections]
exclude_docs: |
  /tools/
  build/
  *.egg-info/
  __pycache__/
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
hooks:
  - docs/tools/source_layout.py
  - docs/tools/notebook_pages.py
  - docs/tools/narrow_tables.py
  - docs/tools/search_options.py
extra_javascript: [search-options.js]
extra_css: [tables.css]
plugins:
  - search:
      # Punctuation ends a word, so that `learning_rate` is found in `training.learning_rate`.
      separator: '[\s\-,:;=\[\](){}"`/]+|\.(?!\d)|&[lg]t;'
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/tools/field_comments.py]
            filters: ["!^_"]
            heading_level: 3
            line_length: 90
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
nav:
  - index.md
  - tutorial.md
  - Notebook: examples/notebook.md
  - Using it: [specs.md, results.md, answers.md, mlflow.md, your-data.md, searches.md, models.md, clusters.md, gpu.md, reliability.md]
  - Kinds: [halo-mass.md, catalogues.md, simulation.md, halo-figures.md, findings.md, pikan.md, pikan-2d-3d.md, lensing.md, cluster-masses.md, shear-catalogues.md, validation.md]
  - Reference: [spec-reference.md, {Commands: commands.md}, api.md, extending.md, architecture.md, benchmarks.md]
