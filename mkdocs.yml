site_name: dmreg
site_description: Dark-matter experiments from a YAML spec
theme: {name: readthedocs, highlightjs: false}
exclude_docs: |
  build/
  *.egg-info/
  __pycache__/
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
nav:
  - index.md
  - tutorial.md
  - Using it: [specs.md, results.md, your-data.md, searches.md, models.md, clusters.md, reliability.md]
  - Kinds: [halo-mass.md, findings.md, pikan.md, lensing.md, shear-catalogues.md]
  - Reference: [spec-reference.md, {Commands: commands.md}, extending.md, architecture.md, benchmarks.md]
