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
  - Jobs: [ocr.md, tagging.md, label-trees.md, matching.md, puzzles.md, training.md, alternatives.md]
  - Solving: [scores.md, text.md, candidates.md, rules.md, factors.md, batches.md, backends.md, limits.md]
  - Answers: [results.md, confidence.md, explain.md]
  - Classifiers: [classifiers.md, calibration.md, cggd.md]
  - Figures: [performance.md, visual-sudoku.md, training-results.md, cggd-results.md, data.md]
  - Inside: [architecture.md, writing-a-backend.md, api.md]
