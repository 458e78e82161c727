# The manual as a site. `./dev docs` builds it, and `./dev check docs` checks it.
site_name: Threadmill
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false  # The site loads nothing from elsewhere.
  features: [navigation.sections, search.highlight]
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
hooks: [tests/docs/site_hooks.py]
nav:
  - README.md
  - Start: [tutorial.md, concepts.md, celery.md]
  - Write tasks: [apps.md, forks.md, jobs.md, handlers.md, remote-workers.md, sdks.md, limits.md]
  - Run a service:
      [storage.md, durable.md, security.md, sandbox.md, deployment.md, operations.md, traces.md]
  - Reference: [configuration.md, cli.md, api.md, http.md, metrics.md, performance.md, CHANGELOG.md]
  - C++: [library.md, composition.md]
