site_name: sparsa
site_description: A fast N-D sparse tensor that gives NumPy's answers
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, src]
hooks: [docs/hooks.py]

nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - Manual:
      - guide.md
      - rules.md
      - gradients.md
      - nn.md
      - layers.md
      - files.md
      - neighbours.md
      - coming-from.md
      - command.md
      - cuda.md
      - dask.md
      - examples.md
      - performance.md
  - Reference:
      - api.md
      - api/tensor.md
      - api/pattern.md
      - api/building.md
      - api/elementwise.md
      - api/reductions.md
      - api/indexing.md
      - api/shapes.md
      - api/products.md
      - api/system.md
      - api/nn.md
      - api/torch.md
      - api/dask.md
  - Development:
      - contributing.md
      - architecture.md
      - kernels.md
      - testing.md
      - Changelog: CHANGELOG.md

# `--strict` turns each of these warnings into an error.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the default fonts are fetched from Google
  features: [navigation.footer, navigation.tabs, search.highlight]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false # read the source, so that PyTorch and Dask need not be installed
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/parameters.py]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
