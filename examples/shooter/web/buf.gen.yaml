version: v2
inputs:
  - proto_file: ../proto/game.proto
plugins:
  - local: protoc-gen-es
    out: src/generated
    opt: target=ts
    include_imports: true
