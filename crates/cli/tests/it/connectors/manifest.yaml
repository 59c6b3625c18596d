version: 6.51.0
type: DeclarativeSource
check:
  type: CheckStream
  stream_names: [tickets]
streams:
  - type: DeclarativeStream
    name: tickets
    primary_key: [id]
    schema_loader:
      type: InlineSchemaLoader
      schema:
        type: object
        properties:
          id: {type: integer}
          state: {type: string}
          changed: {type: integer}
    retriever:
      type: SimpleRetriever
      requester:
        type: HttpRequester
        url_base: "{{ config['url'] }}"
        path: tickets
        authenticator:
          type: BearerAuthenticator
          api_token: "{{ config['token'] }}"
      record_selector:
        type: RecordSelector
        extractor: {type: DpathExtractor, field_path: [tickets]}
      paginator:
        type: DefaultPaginator
        pagination_strategy: {type: OffsetIncrement, page_size: 10}
        page_size_option: {type: RequestOption, inject_into: request_parameter, field_name: limit}
        page_token_option: {type: RequestOption, inject_into: request_parameter, field_name: offset}
    incremental_sync:
      type: DatetimeBasedCursor
      cursor_field: changed
      datetime_format: "%s"
      start_datetime: "1700000000"
      start_time_option: {type: RequestOption, inject_into: request_parameter, field_name: after}
spec:
  type: Spec
  connection_specification:
    type: object
    required: [url, token]
    properties:
      url: {type: string}
      token: {type: string, airbyte_secret: true}
