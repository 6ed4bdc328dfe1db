site_name: fleetfeed
site_dir: build/site
use_directory_urls: false  # So that the site can be read from disk, with no server.
watch: [src, dataset, client]

theme:
  name: material
  font: false  # The default fonts come from another site.
  features: [content.code.copy, navigation.sections]

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Guide:
      - Datasets: datasets.md
      - Slots and cells: slots.md
      - Formats: formats.md
      - Input: input.md
      - Cache: cache.md
      - Memory: memory.md
      - Spilling: spilling.md
      - Features: features.md
      - Vocabularies and statistics: vocabularies.md
      - Profiles: profile.md
      - Serving: serving.md
      - Selections: selections.md
      - Joins: joins.md
      - Groups and histories: groups.md
      - Negatives: negatives.md
      - From a log to serving: recipes.md
      - Loader: loader.md
      - Resuming: resuming.md
      - Training: training.md
      - Streams: streams.md
      - Metrics: metrics.md
      - Frameworks: frameworks.md
      - Coming from Paddle: paddle.md
      - Sampling: sampling.md
  - Running jobs:
      - Fleet: fleet.md
      - Launchers: launchers.md
      - Kubernetes: kubernetes.md
      - Faults: faults.md
      - Security: security.md
      - Limits: limits.md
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
      - reference/generators.md
      - reference/torch.md
      - reference/paddle.md
      - reference/paddle-names.md
  - Inside:
      - Architecture: architecture.md
      - Order: order.md
      - Performance: performance.md
      - Development: development.md

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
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
