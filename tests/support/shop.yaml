version: 1
database: ${LEDGER}
upstreams:
  shop: {url: "${SHOP_URL}", timeout: 20s, breaker: {failures: 1000}}
retry: {backoff: 10ms}
limits: {lock_wait: 5s}
auth:
  tokens:
    - {name: bot, role: agent, token: bot}
    - {name: other-bot, role: agent, token: other-bot}
    - {name: app, role: host, token: app}
    - {name: other-app, role: host, token: other-app}
    - {name: manager-1, role: approver, groups: [managers], token: manager-1}
    - {name: manager-2, role: approver, groups: [managers], token: manager-2}
    - {name: finance-1, role: approver, groups: [finance], token: finance-1}
    - {name: both, role: [agent, approver], groups: [managers], token: both}
    - {name: ops, role: operator, token: ops}
records:
  order: {tool: get_order, arguments: {id: =key}, types: {total: decimal}, key_pattern: "o[0-9]+"}
  refunds: {tool: list_refunds, arguments: {order_id: =key}, value: =result.refunds, many: true}
  ticket: {tool: get_ticket, arguments: {id: =key}}
workflows:
  shop:
    let:
      refunded: "sum(refunds(args.order_id).map(r, r.amount))"
    tools:
      get_order: read
      list_orders: {effect: read, pin: {customer: =context.customer}}
      delete_order:
        effect: irreversible
        touches: {order: =args.id}
        expect: [{record: order, key: =args.id, exists: false}]
      refund:
        effect: write
        touches: {refunds: =args.order_id}
        expect:
          - {record: refunds, key: =args.order_id, that: "added.exists_one(r, r.amount == args.amount)"}
      set_status:
        effect: write
        touches: {order: =args.id}
        expect: [{record: order, key: =args.id, fields: {status: =args.status}}]
      set_note:
        effect: write
        idempotent: true
        touches: {order: =args.id}
        expect: [{record: order, key: =args.id, fields: {note: =args.note}}]
      ticket:
        cases:
          - {when: "args.action == 'show'", effect: read}
          - {when: "args.action == 'create'", effect: write, creates: {ticket: =result.id}}
          - {when: "args.action == 'update'", effect: write, touches: {ticket: =args.id}}
    rules:
      - name: never-more-than-was-paid
        tools: [refund]
        when: "args.amount <= 0 || refunded + args.amount > order(args.order_id).total"
        then: deny
        message: "Order {{ args.order_id }} has only {{ order(args.order_id).total - refunded }} left to refund."
      - name: large-refund
        tools: [refund]
        when: "args.amount >= 500 && order(args.order_id).status != 'vip'"
        then: hold
        approvers: managers
        message: "A refund of {{ args.amount }} needs a manager."
      - name: huge-refund
        tools: [refund]
        when: "args.amount >= 5000"
        then: hold
        approvers: managers
        quorum: 2
      - name: odd-status
        tools: [set_status]
        when: "args.status == 'lost'"
        then: warn
        message: Check with the carrier first.
    postconditions:
      - name: a-lost-order-keeps-its-ticket-on-hold
        record: ticket
        when: "order(after.order_id).status == 'lost'"
        fields: {status: hold}
