# Zensical builds the site from this file.
site_name: fleetfeed
site_dir: build/site
use_directory_urls: false  # So that the site can be read from disk, with no server.
watch: [src, dataset, client]

theme:
  font: false  # The default fonts come from another site.
  features: [content.code.copy, navigation.sections]

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Read your logs: reading.md
      - Prepare rows and features: preparing.md
      - Train, evaluate and resume: training.md
      - Frameworks: frameworks.md
      - Serving: serving.md
      - More data than memory: memory.md
      - Run on a cluster: cluster.md
      - When a job fails: faults.md
  - API reference:
      - Overview: reference/index.md
      - reference/datasets.md
      - reference/loader.md
      - reference/settings.md
      - reference/batches.md
      - reference/features.md
      - reference/fleet.md
      - reference/metrics.md
      - reference/errors.md
      - reference/torch.md
  - Specifications and figures:
      - Formats: formats.md
      - Order: order.md
      - Limits: limits.md
      - Performance: performance.md
  - Paddle:
      - Switch a Paddle program: paddle/index.md
      - Paddle's names and settings: paddle/names.md
      - Reference: paddle/reference.md
  - Changing fleetfeed:
      - Architecture: architecture.md
      - Development: development.md

# With --strict, each of these warnings fails the build.
validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

# Not the plugin `offline`, which would let search work from disk but loads a script from another site.
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # Only the source is read, so nothing has to be compiled.
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
            docstring_section_style: list
            filters: ["!^_", "^__(iter|len)__$"]
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
