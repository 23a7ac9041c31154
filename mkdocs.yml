site_name: jointinf
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., backends]
          options:
            show_root_heading: true
            show_source: false
            members_order: source
            docstring_options: { warnings: false }
nav:
  - index.md
  - Solving: [scores.md, results.md, uniqueness.md, rules.md, factors.md, tagging.md, batches.md, backends.md, explain.md, limits.md]
  - Classifiers: [classifiers.md, calibration.md, cggd.md]
  - Figures: [performance.md, visual-sudoku.md, cggd-results.md, data.md]
  - Inside: [architecture.md, writing-a-backend.md, api.md]
