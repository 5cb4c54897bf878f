version: v2
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
  ignore: [grpc]
  ignore_only:
    IMPORT_NO_PUBLIC: [vtrain/v1/job_spec.proto]
breaking:
  use: [WIRE_JSON]
