# `make site` builds the manual in site/, and `.venv/bin/mkdocs serve` shows it.
site_name: remixmatch-tf
site_description: Semi-supervised image classification in TensorFlow and Keras 3
use_directory_urls: false # so that the pages also open as files
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Get started:
      - index.md
      - Tutorial: tutorial.md
  - Tasks:
      - photos.md
      - training.md
      - papers.md
      - own-methods.md
      - tuning.md
      - python.md
      - serving.md
      - scaling.md
  - How it works:
      - algorithms.md
      - photos-method.md
      - architecture.md
  - Reference:
      - flags.md
      - api.md
      - inputs.md
      - outputs.md
      - deviations.md
      - results.md
      - performance.md

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # its fonts would come from the network
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source, and never import TensorFlow
            heading_level: 3
            members_order: source
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
