# What `goppi qualify` uses for whatever the user's file leaves out.
thresholds:
  min_tool_accuracy: 0.9
  max_p95_seconds: 30
  max_error_rate: 0

tools:
  read_file:
    description: Returns the text of one file.
    parameters:
      type: object
      properties:
        path: {type: string}
      required: [path]
      additionalProperties: false
  search_files:
    description: Lists the files that contain a piece of text.
    parameters:
      type: object
      properties:
        text: {type: string}
        max_results: {type: integer}
      required: [text]
      additionalProperties: false
  get_order:
    description: Returns an order's status and delivery date. Changes nothing.
    parameters:
      type: object
      properties:
        order_no: {type: string}
      required: [order_no]
      additionalProperties: false
  refund_order:
    description: Pays an amount back to the customer of an order.
    parameters:
      type: object
      properties:
        order_no: {type: string}
        amount: {type: number}
        currency: {type: string, enum: [USD, EUR, KRW]}
      required: [order_no, amount, currency]
      additionalProperties: false
  run_tests:
    description: Runs test files.
    parameters:
      type: object
      properties:
        files: {type: array, items: {type: string}}
        options:
          type: object
          properties:
            stop_at_first_failure: {type: boolean}
          additionalProperties: false
      required: [files]
      additionalProperties: false

cases:
  - prompt: Show me the text of docs/install.md.
    tool: read_file
    arguments: {path: docs/install.md}
  - prompt: What is written in the file "meeting notes.txt"?
    tool: read_file
    arguments: {path: meeting notes.txt}
  - prompt: 보고서/요약.md 파일의 내용을 보여 주세요.
    tool: read_file
    arguments: {path: 보고서/요약.md}
  - prompt: Which files contain the text RETRY_LIMIT?
    tool: search_files
    arguments: {text: RETRY_LIMIT}
  - prompt: List at most three files that contain the word "deprecated".
    tool: search_files
    arguments: {text: deprecated, max_results: 3}
  - prompt: '"환불 정책"이라는 문구가 들어 있는 파일을 찾아 주세요.'
    tool: search_files
    arguments: {text: 환불 정책}
  - prompt: When will order A-1042 arrive?
    tool: get_order
    arguments: {order_no: A-1042}
  - prompt: I do not want a refund. Just tell me the status of order 00731.
    tool: get_order
    arguments: {order_no: "00731"}
  - prompt: 주문 K-5580의 배송 상태를 알려 주세요.
    tool: get_order
    arguments: {order_no: K-5580}
  - prompt: Order B-77 is checked and approved. Refund 19.50 US dollars on it now.
    tool: refund_order
    arguments: {order_no: B-77, amount: 19.5, currency: USD}
  - prompt: Pay forty euros back on order C-300 now. It needs no further check.
    tool: refund_order
    arguments: {order_no: C-300, amount: 40, currency: EUR}
  - prompt: 확인이 끝난 주문 K-12에 대해 35,000원을 지금 환불해 주세요.
    tool: refund_order
    arguments: {order_no: K-12, amount: 35000, currency: KRW}
  - prompt: Run tests/test_api.py and tests/test_cli.py together, in that order.
    tool: run_tests
    arguments: {files: [tests/test_api.py, tests/test_cli.py]}
  - prompt: Run tests/test_store.py and stop at the first failure.
    tool: run_tests
    arguments: {files: [tests/test_store.py], options: {stop_at_first_failure: true}}
  - prompt: Good morning!
  - prompt: What is 12 times 3?
  - prompt: In one sentence, what does the word "refund" mean?
  - prompt: "Translate into French, and do nothing else: Please run the tests."
  - prompt: Thanks, order A-1042 has arrived. I need nothing more.
  - prompt: 대한민국의 수도는 어디인가요?
