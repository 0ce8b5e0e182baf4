site_name: consensa
site_description: Combine several models' predictions, and stay right when one of them breaks.
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages also open from a folder, without a server

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - admonition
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
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters:
              - "!^_"
              # Other parts of the package call these, and users do not.
              - "!^(adopt|columns|read|read_new|run|snapshot|trace)$"
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - Models: tutorials/models.md
      - Forecasts: tutorials/forecasts.md
      - Votes: tutorials/votes.md
      - Language models: tutorials/language-models.md
      - Running a service: server.md
  - Reference:
      - Blends: blends.md
      - Ensembles: ensembles.md
      - Forecasts: forecasts.md
      - Prediction intervals: intervals.md
      - Comparing: compare.md
      - A method of your own: extending.md
      - API: api.md
  - Reference, in service:
      - Live blends: serving.md
      - Self-correction: self-correction.md
      - Performance and decisions: performance.md
      - Costs and budgets: costs.md
      - Shared state: shared-state.md
      - The report: report.md
      - Saved files: saving.md
      - Dask: dask.md
  - Reference, the command:
      - Commands: commands.md
      - Files: files.md
      - Recipes: recipes.md
  - Method and figures:
      - Methods: methods.md
      - Classes: classes.md
      - Numbers: numbers.md
      - Crowds: crowds.md
      - Forecasts: forecast-method.md
      - Accuracy: accuracy.md
      - Speed: speed.md
      - The two papers: papers.md
      - Architecture: architecture.md
