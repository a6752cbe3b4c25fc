version: "2"
run:
  build-tags: [oracle]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [copyloopvar, errorlint, misspell, nolintlint, unconvert, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
