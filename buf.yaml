# The .proto files for which the repository generates TypeScript.
version: v2
modules:
  - path: proto
    includes: [proto/greenroom]
  - path: tests/proto
  - path: examples/shooter/proto
