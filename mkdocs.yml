site_name: diffstate
exclude_docs: "*.py"
extra_css: [tables.css]
hooks: [docs/command_help.py]
theme:
  name: material
  font: false
  features: [content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_source: false
validation: {anchors: warn}
nav:
  - index.md
  - Using it: [tutorial.md, methods.md, designs.md, results.md, downstream.md, simulation.md, formats.md, scale.md]
  - Switching: [from-muscat.md, from-decoupler.md]
  - Evidence: [hetql.md, mathematics.md, agreement.md, papers.md, benchmarks.md]
  - Reference: [api.md, commands.md, contributing.md]
