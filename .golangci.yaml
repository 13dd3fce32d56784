version: "2"
run:
  build-tags: [invariants]
linters:
  enable: [copyloopvar, errorlint, gocritic, intrange, misspell, nilerr, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      # It is about the pointer checks that cgo writes around each call.
      - path: internal/sql/duck/
        text: dupSubExpr
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/grebe]
