version: v2
inputs:
  - proto_file: bridge.proto
plugins:
  - local: protoc-gen-es
    out: src/generated
    opt: target=ts
