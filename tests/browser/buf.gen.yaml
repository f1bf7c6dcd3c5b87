version: v2
inputs:
  - proto_file: ../proto/yard.proto
plugins:
  - local: protoc-gen-es
    out: page/generated
    include_imports: true
