version: 1

upstreams:
  travel:
    command: ["${THINKINGBOX_PYTHON:-python}", -m, tb_business_ops_servers_202606.mcp_external_booking_v1]
    cwd: ${THINKINGBOX_DATA:-../../../thinkingbox-data}/servers/tb_business_ops_servers_202606
    timeout: 60s

# `table` and `key_field` find the same rows in a recorded state. The tools leave out some fields that are null.
records:
  booking:
    tool: booking_api_get_booking
    arguments: {booking_reference: =key}
    value: =result.booking_data
    types: {booking_value: decimal, check_in_date: timestamp, check_out_date: timestamp}
    ignore: [updated_at]
    table: booking_api_bookings
    key_field: booking_reference
  group_booking:
    tool: booking_api_get_group_booking
    arguments: {group_booking_id: =key}
    value: =result.group_booking_data
    types: {check_in_date: timestamp, check_out_date: timestamp}
    ignore: [updated_at]
    table: booking_api_group_bookings
    key_field: group_booking_id
  corporate_account:
    tool: corporate_api_get_account_details
    arguments: {corporate_account_id: =key}
    value: =result.account_data
    table: corporate_api_corporate_accounts
    key_field: corporate_account_id
  customer:
    tool: crm_api_get_customer_profile
    arguments: {customer_id: =key}
    value: =result.customer_data
    types: {last_booking_date: timestamp}
    ignore: [updated_at]
    table: crm_api_customer_profiles
    key_field: customer_id
  transactions:
    tool: payment_api_get_transaction_history
    arguments: {booking_reference: =key}
    value: =result.transactions
    many: true
    types: {amount: decimal}
    table: payment_api_transactions
    key_field: booking_reference
  ticket:
    tool: zendesk_get_item
    arguments: {table: tickets, id: =key}
    value: =result.item
    types: {booking_value: decimal, refund_amount: decimal, tags: set}
    ignore: [updated_at]
    table: zendesk_tickets
  user:
    tool: zendesk_get_item
    arguments: {table: users, id: =key}
    value: =result.item
    ignore: [updated_at]
    table: zendesk_users

workflows:
  travel:
    # Not here, so neither listed nor callable: zendesk_delete_item and the __reserved__ tools.
    tools:
      booking_api_check_hotel_availability: read
      booking_api_get_booking: read
      booking_api_get_booking_history: read
      booking_api_get_group_booking: read
      booking_api_search_hotels_by_location: read
      corporate_api_get_account_details: read
      corporate_api_get_corporate_booking_history: read
      corporate_api_verify_account_status: read
      crm_api_check_vip_status: read
      crm_api_get_customer_preferences: read
      crm_api_get_customer_profile: read
      hotel_partner_api_get_hotel_contact: read
      hotel_partner_api_get_hotel_info: read
      hotel_partner_api_verify_availability: read
      knowledge_base_search_policy: read
      lookup_lookup_corporate_account_id: read
      lookup_lookup_group_booking_id: read
      lookup_lookup_hotel_id: read
      lookup_validate_booking_reference: read
      payment_api_check_payment_status: read
      payment_api_get_transaction_history: read
      zendesk_get_item: read
      zendesk_get_items: read
      zendesk_get_tables: read
      zendesk_search_articles: read

      # No tool can read these back.
      corporate_api_generate_corporate_invoice: {effect: write, idempotent: true}
      payment_api_generate_invoice: {effect: write, idempotent: true}
      payment_api_update_payment_method: {effect: write, idempotent: true}
      payment_api_process_charge_dispute: write

      booking_api_modify_booking:
        effect: write
        expect: [{record: booking, key: =args.booking_reference, fields: =args}]
      booking_api_modify_group_booking:
        effect: write
        touches: {booking: =rooms}
        expect: [{record: group_booking, key: =args.group_booking_id, fields: =args.modification_details}]
      crm_api_update_customer_info:
        effect: write
        idempotent: true
        expect: [{record: customer, key: =args.customer_id, fields: =args}]
      hotel_partner_api_escalate_to_hotel:
        effect: write
        creates: {ticket: =result.escalation_ticket_id}
        expect:
          - {record: ticket, key: =result.escalation_ticket_id, fields: {booking_reference: =args.booking_reference}}
      payment_api_process_charge:
        effect: write
        expect:
          - record: transactions
            key: =args.booking_reference
            that: "added.exists_one(t, t.transaction_type == 'charge' && t.amount == args.charge_amount)"
      payment_api_process_refund:
        effect: write
        expect:
          - record: transactions
            key: =args.booking_reference
            that: "added.exists_one(t, t.transaction_type == 'refund' && t.amount == args.refund_amount)"
      zendesk_create_item:
        effect: write
        cases:
          - when: "args.table == 'tickets'"
            creates: {ticket: =result.item.id}
            expect: [{record: ticket, key: =result.item.id, fields: =ticket_fields}]
          - when: "args.table == 'users'"
            creates: {user: =result.item.id}
            expect: [{record: user, key: =result.item.id, fields: =args.item}]
      zendesk_update_item:
        effect: write
        idempotent: true
        cases:
          - when: "args.table == 'tickets'"
            expect: [{record: ticket, key: =args.id, fields: =ticket_fields}]
          - when: "args.table == 'users'"
            expect: [{record: user, key: =args.id, fields: =args.item}]

    let:
      # The item, less three tags that the server never stores though its reply repeats them. The policy allows for that.
      ticket_fields: >-
        cel.bind(t, args.item, {
        ?'status': t.?status, ?'priority': t.?priority, ?'type': t.?type, ?'subject': t.?subject,
        ?'description': t.?description, ?'requester_id': t.?requester_id, ?'assignee_id': t.?assignee_id,
        ?'organization_id': t.?organization_id, ?'due_at': t.?due_at, ?'booking_reference': t.?booking_reference,
        ?'hotel_id': t.?hotel_id, ?'check_in_date': t.?check_in_date, ?'booking_value': t.?booking_value,
        ?'request_type_detail': t.?request_type_detail, ?'corporate_account_id': t.?corporate_account_id,
        ?'group_booking_id': t.?group_booking_id, ?'resolution_action': t.?resolution_action,
        ?'refund_amount': t.?refund_amount, ?'escalation_reason': t.?escalation_reason,
        'tags': !has(t.tags) || t.tags == null ? dyn(null)
        : t.tags.filter(tag, !(tag.lowerAscii() in ['vip-customer', 'repeat-issue', 'hotel-partner-escalation']))})
      # The bookings that a call would change.
      rooms: >-
        tool == 'booking_api_modify_booking' ? [args.booking_reference]
        : args.cascade_to_individual_bookings && group_booking(args.group_booking_id) != null
        ? group_booking(args.group_booking_id).booking_references : []
      # Cancelling is not a modification, and has a policy of its own.
      only_cancels: >-
        args.all(name, args[name] == null || name == 'booking_reference'
        || (name == 'booking_status' && args[name] == 'cancelled'))
      refunded: >-
        sum(transactions(args.booking_reference).filter(t, t.transaction_type == 'refund' && t.payment_status != 'failed')
        .map(t, t.amount))

    rules:
      - name: manager-approves-large-corporate-changes
        tools: [booking_api_modify_booking, booking_api_modify_group_booking]
        when: >-
          !only_cancels && rooms.map(reference, booking(reference)).exists(b,
          b != null && b.booking_value >= 1000 && has(b.corporate_account_id) && b.corporate_account_id != null
          && corporate_account(b.corporate_account_id).account_tier == 'mid_market')
        then: hold
        approvers: managers
        message: >-
          A manager must approve a change to a mid-market corporate booking worth $1,000 or more. Put the ticket on hold.
      - name: refunds-and-charges-are-positive
        tools: [payment_api_process_charge, payment_api_process_refund]
        when: "(has(args.charge_amount) ? args.charge_amount : args.refund_amount) <= 0"
        then: deny
        message: The amount must be above 0.
      - name: manager-approves-refunds-above-the-booking
        tools: [payment_api_process_refund]
        when: >-
          booking(args.booking_reference) != null
          && refunded + args.refund_amount > booking(args.booking_reference).booking_value
        then: hold
        approvers: managers
        message: >-
          Booking {{ args.booking_reference }} is worth ${{ booking(args.booking_reference).booking_value }}, and
          ${{ refunded }} of it has been refunded.

    postconditions:
      - name: completed-request-is-on-the-booking
        record: ticket
        when: >-
          after.?request_type_detail.orValue('') == 'add-special-request'
          && after.?resolution_action.orValue('') == 'modification-completed'
        that: "size(booking(after.booking_reference).special_requests) > 0"
        message: The ticket says that a special request was added, and its booking holds none
      - name: held-change-keeps-ticket-on-hold
        record: ticket
        when: "calls.exists(c, c.status == 'held' && c.rule == 'manager-approves-large-corporate-changes')"
        fields: {status: hold}
        message: The change still awaits a manager
