version: 1

upstreams:
  retail:
    command: ["${THINKINGBOX_PYTHON:-python}", -m, tb_business_ops_servers_202606.mcp_sandbox_external_retail]
    cwd: ${THINKINGBOX_DATA:-../../../thinkingbox-data}/servers/tb_business_ops_servers_202606
    timeout: 60s

# `table` and `key_field` find the same rows in a recorded state. The tools leave out some fields that are null.
records:
  order:
    tool: get_order
    arguments: {order_id: =key}
    types: {order_date: timestamp}
    table: external_retail_toolset_oms_models_orders
  shipments:
    tool: get_shipment_tracking
    arguments: {order_id: =key}
    value: "=[result]"
    many: true
    table: external_retail_toolset_oms_models_shipments
    key_field: order_id
  # For recorded states only. Live, the tool joins this row's status to the shipment, as `tracking_status`.
  tracking:
    table: external_retail_toolset_oms_models_carrier_tracking
    key_field: tracking_number
  customer:
    tool: get_customer_profile
    arguments: {customer_id: =key}
    table: external_retail_toolset_salesforce_models_customer_profiles
  memberships:
    tool: get_membership_details
    arguments: {customer_id: =key}
    value: "=[result]"
    many: true
    table: external_retail_toolset_salesforce_models_membership_records
    key_field: customer_id
  installation:
    tool: get_installation_job
    arguments: {job_id: =key}
    types: {scheduled_date: timestamp}
    table: external_retail_toolset_jobber_models_installation_jobs
  rma:
    tool: get_rma_status
    arguments: {rma_id: =key}
    table: external_retail_toolset_loop_returns_models_rma_records
  ticket:
    tool: zendesk_get_item
    arguments: {table: tickets, id: =key}
    value: =result.item
    types: {tags: set}
    ignore: [updated_at]
    table: zendesk_tickets
  user:
    tool: zendesk_get_item
    arguments: {table: users, id: =key}
    value: =result.item
    ignore: [updated_at]
    table: zendesk_users

workflows:
  retail:
    # Not here, so neither listed nor callable: zendesk_delete_item and the __reserved__ tools.
    tools:
      check_inventory: read
      check_warranty_coverage: read
      get_customer_profile: read
      get_discount_application: read
      get_installation_job: read
      get_membership_details: read
      get_order: read
      get_payment_status: read
      get_product_details: read
      get_promotion_details: read
      get_rma_status: read
      get_shipment_tracking: read
      search_policy: read
      zendesk_get_item: read
      zendesk_get_items: read
      zendesk_get_tables: read
      zendesk_search_articles: read

      # No tool can read these back.
      charge_customer: write
      create_refund: write
      file_warranty_claim: write

      cancel_order:
        effect: write
        expect: [{record: order, key: =args.order_id, fields: {status: cancelled}}]
      create_replacement_order:
        effect: write
        creates: {order: =result.replacement_order_id}
        expect:
          - record: order
            key: =result.replacement_order_id
            fields: {customer_id: =args.customer_id, shipping_speed: =args.shipping_speed}
      reship_order:
        effect: write
        touches: {order: =args.order_id} # no `expect`: the address may be as it was, and no tool shows the new shipment
      update_order_address:
        effect: write
        idempotent: true
        expect:
          - record: order
            key: =args.order_id
            fields:
              shipping_address_line1: =args.new_address_line1
              shipping_address_city: =args.new_address_city
              shipping_address_state: =args.new_address_state
              shipping_address_zip: =args.new_address_zip
      update_shipping_speed:
        effect: write
        expect: [{record: order, key: =args.order_id, fields: {shipping_speed: =args.new_shipping_speed}}]
      cancel_installation:
        effect: write
        expect: [{record: installation, key: =args.job_id, fields: {status: cancelled}}]
      reschedule_installation:
        effect: write
        expect: [{record: installation, key: =args.job_id, fields: {scheduled_date: =args.new_scheduled_date}}]
      create_rma:
        effect: write
        creates: {rma: =result.rma_id}
        expect:
          - record: rma
            key: =result.rma_id
            fields: {line_item_id: =args.line_item_id, refund_amount: =args.refund_amount}
      add_points_to_balance:
        effect: write
        expect:
          - record: memberships
            key: =args.customer_id
            that: "sum(after.map(m, m.points_balance)) == sum(before.map(m, m.points_balance)) + args.points_to_add"
      update_membership_status:
        effect: write
        expect: [{record: customer, key: =args.customer_id, that: "after.customer_tier != before.customer_tier"}]
      zendesk_create_item:
        effect: write
        cases:
          - when: "args.table == 'tickets'"
            creates: {ticket: =result.item.id}
            expect: [{record: ticket, key: =result.item.id, fields: =args.item}]
          - when: "args.table == 'users'"
            creates: {user: =result.item.id}
            expect: [{record: user, key: =result.item.id, fields: =args.item}]
      zendesk_update_item:
        effect: write
        idempotent: true
        cases:
          - when: "args.table == 'tickets'"
            expect: [{record: ticket, key: =args.id, fields: =args.item}]
          - when: "args.table == 'users'"
            expect: [{record: user, key: =args.id, fields: =args.item}]

    let:
      # No tool lists refunds, so only this run's are known.
      refunded: >-
        sum(calls.filter(c, c.tool == 'create_refund' && c.status in ['ok', 'unknown'] && c.args.order_id == args.order_id)
        .map(c, c.args.amount))
      # A ticket has no field for its order. These are the orders that the run's calls, or the ticket's words, name.
      orders_named: >-
        calls.filter(c, c.status == 'ok' && has(c.args.order_id) && c.args.order_id != null).map(c, c.args.order_id)
        + [before, after].filter(t, t != null && has(t.description) && t.description != null)
        .map(t, t.description.replace('.', ' ').replace(',', ' ').split(' ')).flatten().filter(w, w.startsWith('ORD-'))

    rules:
      - name: never-refund-more-than-was-paid
        tools: [create_refund]
        when: "order(args.order_id) != null && (args.amount <= 0 || refunded + args.amount > order(args.order_id).total_amount)"
        then: deny
        message: "A refund must be above 0, and at most the ${{ order(args.order_id).total_amount - refunded }} not yet refunded."
      - name: no-late-delivery-refund-below-score-40
        tools: [create_refund]
        when: >-
          args.refund_reason == 'late_delivery_compensation' && order(args.order_id) != null
          && customer(order(args.order_id).customer_id).customer_score < 40
        then: deny
        message: This customer is not eligible for compensation for a late delivery.
      - name: orders-change-only-before-they-ship
        tools: [cancel_order, update_order_address, update_shipping_speed]
        when: "order(args.order_id) != null && !(order(args.order_id).status in ['pending_payment', 'processing'])"
        then: deny
        message: "Order {{ args.order_id }} is already {{ order(args.order_id).status }}, so it cannot be changed."

    postconditions:
      - name: open-exception-keeps-ticket-on-hold
        record: ticket
        # Unless the customer was compensated: the policy treats a long exception as a late delivery.
        when: >-
          orders_named.exists(id, shipments(id) != null && shipments(id).exists(s,
          (has(s.tracking_status) ? s.tracking_status : tracking(s.tracking_number).status) == 'exception')
          && !calls.exists(c, c.tool == 'create_refund' && c.status == 'ok' && c.args.order_id == id
          && c.args.refund_reason == 'late_delivery_compensation'))
        fields: {status: hold}
        message: The carrier's exception on the order is still open
