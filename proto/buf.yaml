version: v2
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
  ignore: [grpc]
breaking:
  use: [WIRE_JSON]
