"""The main benchmark: faults planted in dbt projects that really run. docs/development/evaluation.md has the method.

A case depends only on its seed and number. `recipes` says what it is about, `cases` builds it (rows from `world`, a
fault from `faults`, builds by `job`, the truth from `effects`, the catalog from `catalog`), and `runner` diagnoses it.

To work on the engine, keep the cases, so that each is built once:

    headwater eval --pipelines --cases 108 --jobs 2 --keep /tmp/cases      # the first 54 have every kind of fault
    headwater eval --pipelines --cases 540 --keep /tmp/cases --kind null_keys --kind sound
    headwater eval --pipelines --only 17 --keep /tmp/cases                 # what was planted, and the full diagnosis

`--kind` takes a kind or a group of `recipes.GROUPS`, and picks among cases 1 to N. With `--json`, `wrong` lists each
wrong case. A kept case is the folder DIR/SEED-NUMBER, such as /tmp/cases/1-0017:

    billing.duckdb    the warehouse, named for its project
    catalog.json      for `headwater catalog serve` or `Sandbox.load`
    headwater.yaml    the policy, which only names the warehouse
    question.json     asset, column, time and complaint
    key.json          what was planted, how far it moved the number, and whether the evidence can decide

A kept case is built again when the code or a project that builds it has changed. From Python,
`runner.answer(folder)` gives a kept case's snapshot and diagnosis, and lets an exception through.
"""
