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
  - Start: [install.md, tutorial.md, concepts.md, celery.md]
  - Write tasks: [apps.md, handlers.md, forks.md, jobs.md, remote-workers.md, limits.md]
  - Run a service:
      [production.md, deployment.md, storage.md, backup.md, durable.md, security.md, clients.md,
       sandbox.md, console.md, operations.md, traces.md]
  - Reference:
      [configuration.md, cli.md, metrics.md, sdks.md, http.md, api.md, edge-cases.md,
       performance.md, compatibility.md, CHANGELOG.md]
  - C++: [library.md, composition.md]
  - Internals: [architecture.md]
