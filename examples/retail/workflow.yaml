# The shop's written policy, as far as records can show it. README.md says what they cannot.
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
  charge_customer: write # lint: allow unchecked-write
  create_refund: {effect: write, touches: {order: =args.order_id}} # lint: allow unchecked-write
  file_warranty_claim: write # lint: allow unchecked-write

  cancel_order:
    effect: write
    expect: [{record: order, key: =args.order_id, fields: {status: cancelled}}]
  create_replacement_order:
    effect: write
    touches: {stock: =args.sku}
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
    touches: {order: =args.order_id}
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
  # This server's clock stands still. Against a real one, write `now`.
  clock: timestamp('2025-10-01T13:00:00Z')

  # What this run has done. No tool lists refunds, charges, claims or an order's returns, so only these are known.
  sent: calls.filter(c, c.sent)
  refunds: sent.filter(c, c.tool == 'create_refund').map(c, c.args)
  charges: sent.filter(c, c.tool == 'charge_customer').map(c, c.args)
  returns: sent.filter(c, c.tool == 'create_rma').map(c, c.args)
  replacements: sent.filter(c, c.tool == 'create_replacement_order').map(c, c.args)
  claims: sent.filter(c, c.tool == 'file_warranty_claim').map(c, c.args)
  reshipments: sent.filter(c, c.tool == 'reship_order').map(c, c.args)
  reschedules: sent.filter(c, c.tool == 'reschedule_installation').map(c, c.args)
  cancelled_jobs: sent.filter(c, c.tool == 'cancel_installation').map(c, c.args)
  cancelled_orders: sent.filter(c, c.tool == 'cancel_order').map(c, c.args)
  ticket_writes: >-
    calls.filter(c, c.status == 'ok' && c.tool in ['zendesk_create_item', 'zendesk_update_item'] && c.args.table == 'tickets')

  # The order that a call is about.
  purchase: "order(has(args.original_order_id) ? args.original_order_id : args.order_id)"
  buyer: customer(purchase.customer_id)
  job: "purchase.?installation_service_id.orValue(null) == null ? dyn(null) : installation(purchase.installation_service_id)"
  parcels: "shipments(purchase.id) == null ? [] : shipments(purchase.id)"
  parcel_statuses: >-
    parcels.map(s, has(s.tracking_status) ? s.tracking_status
      : tracking(s.tracking_number) == null ? 'unknown' : tracking(s.tracking_number).status)
  days_since_delivery: >-
    parcels.filter(s, s.?actual_delivery_date.orValue(null) != null)
    .map(s, (clock - timestamp(s.actual_delivery_date)) / duration('24h'))

  # Returns.
  line: order_lines(purchase.id).filter(l, l.id == args.line_item_id)[0]
  goods: product(line.sku)
  defective: args.?is_defective.orValue(false) == true || args.return_reason in ['defective', 'damaged_in_transit']
  pays_fees: buyer.customer_tier == 'standard' && !defective
  return_days: >-
    buyer.customer_tier != 'standard' ? 90 : !defective && goods.category in ['computing', 'gaming', 'wearables'] ? 30 : 60
  restocking_fee: "pays_fees && buyer.total_orders != 1 && buyer.customer_score < 70 ? line.final_price * 0.15 : 0.0"
  return_shipping: >-
    pays_fees && goods.weight_lbs < 30 && !returns.exists(r, r.order_id == purchase.id && r.return_shipping_cost != 0) ? 8.99 : 0.0
  removal_fee: >-
    pays_fees && purchase.status == 'delivered' && job != null && job.status == 'completed' && goods.category == 'appliances' ? 50 : 0
  return_refund: >-
    line.final_price - double(args.restocking_fee) - double(args.return_shipping_cost) - double(args.removal_fee)
  cover: >-
    calls.filter(c, c.status == 'ok' && c.tool == 'check_warranty_coverage' && c.result.?contract_id.orValue(null) == args.contract_id)
    .map(c, c.result)

  # The amounts that a manual refund may have, by its reason.
  refunded: sum(refunds.filter(r, r.order_id == purchase.id).map(r, double(r.amount)))
  delay_share: "buyer.customer_score >= 70 ? 0.10 : buyer.customer_score >= 40 ? 0.05 : 0.0"
  defect_share: "buyer.customer_score >= 70 ? 0.20 : buyer.customer_score >= 40 ? 0.10 : 0.05"
  delivery_is_late: >-
    purchase.total_amount > 500 && parcels.exists(s, cel.bind(arrived, s.?actual_delivery_date.orValue(null),
      (arrived == null ? clock : timestamp(arrived)) - timestamp(s.estimated_delivery_date)
      > duration('exception' in parcel_statuses ? '168h' : '120h')))
  installation_is_late: >-
    job != null && calls.exists(c, c.status == 'ok' && c.tool == 'reschedule_installation'
      && c.args.job_id == purchase.installation_service_id && c.args.reschedule_reason in ['technician_unavailable', 'weather_delay']
      && timestamp(c.result.new_scheduled_date) - timestamp(c.result.old_scheduled_date) > duration('168h'))
  refunds_due: >-
    args.refund_reason == 'late_delivery_compensation'
      ? (delivery_is_late ? [purchase.total_amount * delay_share] : []) + (installation_is_late ? [job.service_cost * delay_share] : [])
    : args.refund_reason == 'partial_refund_minor_defect' ? order_lines(purchase.id).map(l, l.final_price * defect_share)
    : order_lines(purchase.id).map(l, l.final_price) + (job != null && job.status == 'cancelled' ? [job.service_cost] : [])

  # Tickets, at "done". With several in one run, nothing says which action belongs to which.
  only_ticket: ticket_writes.map(c, c.result.item.id).distinct().size() == 1
  email: "user(after.requester_id) == null ? dyn(null) : user(after.requester_id).email"
  # Two customers may share an address, so the one whom the run dealt with comes first.
  profiles: >-
    email == null || customers_by_email(email) == null ? []
    : (sent.filter(c, c.args.?customer_id.orValue(null) != null).map(c, customer(c.args.customer_id))
      + customers_by_email(email)).filter(p, p != null && p.email == email)
  membership_actions: sent.filter(c, c.tool == 'update_membership_status').map(c, c.args.action)
  # The tier that the customer had when they asked.
  tier: >-
    profiles.size() == 0 ? 'unknown' : profiles[0].customer_tier == 'vip' || membership_actions.size() == 0 ? profiles[0].customer_tier
    : membership_actions[0] == 'upgrade' ? 'standard' : 'plus_member'
  workmanship: reschedules.exists(r, r.reschedule_reason == 'workmanship_issue')
  waiting: claims.size() > 0 || workmanship || returns.size() > replacements.size()
  acted: >-
    membership_actions.size() > 0 || sent.exists(c, c.tool in ['update_order_address', 'update_shipping_speed'])
    || size(refunds + returns + replacements + claims + reshipments + reschedules + cancelled_jobs + cancelled_orders) > 0
  urgent: >-
    returns.exists(r, r.return_reason in ['wrong_item_received', 'damaged_in_transit']) || replacements.size() > returns.size()
    || cancelled_orders.exists(o, o.cancellation_reason != 'customer_request')
  # Whether these are urgent depends on what the customer said.
  may_be_urgent: >-
    !acted || workmanship || size(claims + reshipments) > 0 || returns.exists(r, r.return_reason == 'defective')
    || refunds.exists(r, r.refund_reason in ['partial_refund_minor_defect', 'order_cancelled'])
  priorities: >-
    tier == 'vip' || only_ticket && urgent ? ['urgent']
    : tier == 'plus_member' ? (only_ticket && !may_be_urgent ? ['high'] : ['high', 'urgent'])
    : tier == 'unknown' || !only_ticket || !acted ? ['low', 'normal', 'high', 'urgent']
    : workmanship ? ['high', 'urgent'] : may_be_urgent ? ['normal', 'high', 'urgent'] : ['normal']
  # A ticket has no field for its order. These are the orders that the run's calls, or the ticket's words, name.
  orders_named: >-
    (calls.filter(c, c.status == 'ok' && c.args.?order_id.orValue(null) != null).map(c, c.args.order_id)
    + [before, after].filter(t, t != null && t.?description.orValue(null) != null)
    .map(t, t.description.replace('.', ' ').replace(',', ' ').replace('(', ' ').replace(')', ' ').split(' '))
    .flatten().filter(w, w.startsWith('ORD-')))
    .distinct().filter(id, order(id) != null)

rules:
  - name: the-order-is-this-customers
    tools: [create_rma, create_refund, charge_customer, create_replacement_order]
    when: purchase == null || purchase.customer_id != args.customer_id
    then: deny
    message: This customer has no such order.
  - name: nothing-is-done-twice
    tools: [create_rma, create_refund, charge_customer, create_replacement_order, file_warranty_claim, reship_order]
    when: >-
      tool == 'create_rma' ? returns.exists(r, r.line_item_id == args.line_item_id)
      : tool == 'create_refund' ? args in refunds
      : tool == 'charge_customer' ? charges.exists(c, c.order_id == args.order_id && c.charge_reason == args.charge_reason)
      : tool == 'file_warranty_claim' ? claims.exists(c, c.contract_id == args.contract_id)
      : tool == 'reship_order' ? reshipments.exists(r, r.order_id == args.order_id)
      : replacements.exists(r, r.original_order_id == args.original_order_id && r.sku == args.sku)
    then: deny
    message: This has been done already.

  # Orders and installations.
  - name: orders-change-only-before-they-ship
    tools: [cancel_order, update_order_address, update_shipping_speed]
    when: "purchase != null && !(purchase.status in ['pending_payment', 'processing'])"
    then: deny
    message: "Order {{ args.order_id }} is already {{ purchase.status }}, so it cannot be changed."
  - name: address-and-speed-change-within-two-hours
    tools: [update_order_address, update_shipping_speed]
    when: purchase != null && (purchase.status != 'processing' || clock - purchase.order_date > duration('2h'))
    then: deny
    message: Only a paid order can be changed, within two hours of ordering. Offer to cancel it instead.
  - name: cancel-the-installation-first
    tools: [cancel_order]
    when: purchase != null && job != null && job.status == 'scheduled'
    then: deny
    message: "Cancel installation {{ purchase.installation_service_id }} first."
  - name: started-installations-stay
    tools: [cancel_installation]
    when: installation(args.job_id) != null && installation(args.job_id).status in ['in_progress', 'completed']
    then: deny
    message: An installation that has started cannot be cancelled.
  - name: reship-only-what-came-back
    tools: [reship_order]
    when: "purchase != null && !('returned_to_sender' in parcel_statuses)"
    then: deny
    message: Only a parcel that was returned to the sender is shipped again.

  # Returns and replacements.
  - name: return-only-what-was-delivered
    tools: [create_rma]
    when: "!(purchase.status in ['delivered', 'installation_scheduled'])"
    then: deny
    message: "The order is {{ purchase.status }}. Only a delivered order can be returned."
  - name: return-within-the-window
    tools: [create_rma]
    when: days_since_delivery.size() > 0 && math.floor(min(days_since_delivery)) > return_days # lint: allow unlocked-read
    then: deny
    message: "The {{ return_days }} days for a return have passed. If the item is defective, check its warranty."
  - name: refurbished-returns-only-if-faulty
    tools: [create_rma]
    when: goods.is_refurbished && !defective && args.return_reason != 'wrong_item_received'
    then: deny
    message: A refurbished product can be returned only if it is faulty.
  - name: return-fees-follow-the-schedule
    tools: [create_rma]
    when: >- # lint: allow unlocked-read
      args.restocking_fee != 0 && math.abs(double(args.restocking_fee) - restocking_fee) >= 0.01
      || args.return_shipping_cost != return_shipping || args.removal_fee != removal_fee
    then: deny
    message: >-
      The fees are ${{ restocking_fee }} for restocking (0 if unopened), ${{ return_shipping }} for shipping and
      ${{ removal_fee }} for removal.
  - name: return-refunds-the-price-less-fees
    tools: [create_rma]
    # An exchange refunds nothing.
    when: math.abs(double(args.refund_amount) - return_refund) >= 0.01 && !(defective && args.refund_amount == 0) # lint: allow unlocked-read
    then: deny
    message: "With these fees the refund is ${{ return_refund }}."
  - name: replace-the-same-item-from-stock
    tools: [create_replacement_order]
    when: >-
      !order_lines(purchase.id).exists(l, l.sku == args.sku && args.quantity > 0 && args.quantity <= l.quantity)
      || stock(args.sku) == null || stock(args.sku).available_quantity < args.quantity
    then: deny
    message: A replacement is the same product, in at most the quantity ordered, and it must be in stock.
  - name: replacements-are-expedited-for-vips-only
    tools: [create_replacement_order]
    when: "args.shipping_speed != (buyer.customer_tier == 'vip' ? 'expedited' : 'standard')"
    then: deny
    message: A VIP's replacement is expedited, and any other is standard.
  - name: replacement-is-an-exchange-or-a-courtesy
    tools: [create_replacement_order]
    when: >-
      returns.exists(r, r.order_id == purchase.id) ? purchase.fulfillment_type == 'drop_ship'
      : buyer.customer_tier != 'vip' && buyer.customer_score < 70
    then: deny
    message: >-
      An exchange needs its RMA first, and a drop-ship order can only be returned. If this customer's parcel is missing,
      start a carrier investigation.
  - name: claims-need-cover
    tools: [file_warranty_claim]
    # No tool reads a contract by its id, so this knows only what the agent has looked up.
    when: >-
      cover.exists(c, timestamp(c.end_date) < clock)
      || args.warranty_issue_type == 'accidental_damage' && !cover.exists(c, c.warranty_type == 'protection_plan')
    then: deny
    message: The cover must be live. For accidental damage, check_warranty_coverage must first show a protection plan.

  # Money.
  - name: never-refund-more-than-was-paid
    tools: [create_refund]
    when: double(args.amount) <= 0 || refunded + double(args.amount) > purchase.total_amount
    then: deny
    message: "A refund must be above 0, and at most the ${{ purchase.total_amount - refunded }} not yet refunded."
  - name: no-late-delivery-refund-below-score-40
    tools: [create_refund]
    when: args.refund_reason == 'late_delivery_compensation' && buyer.customer_score < 40
    then: deny
    message: This customer is not eligible for compensation for a late delivery.
  - name: returns-and-cancellations-refund-themselves
    tools: [create_refund]
    when: >-
      args.refund_reason == 'rma_processed' || purchase.status == 'cancelled'
      || args.refund_reason == 'order_cancelled' && returns.exists(r, r.order_id == purchase.id)
    then: deny
    message: The system refunds a return or a cancelled order by itself.
  - name: refunds-follow-the-schedule
    tools: [create_refund]
    when: >-
      args.refund_reason in ['late_delivery_compensation', 'partial_refund_minor_defect', 'order_cancelled']
      && !refunds_due.exists(due, math.abs(double(args.amount) - due) < 0.01)
    then: deny
    message: "The amounts that the policy allows for this reason: {{ refunds_due }}."
  - name: charges-follow-the-schedule
    tools: [charge_customer]
    when: >-
      args.charge_reason == 'installation_cancelled_shipping' ? args.amount != 55 || job == null || job.status != 'cancelled'
      : args.charge_reason == 'reship_fee' ? !calls.exists(c, c.status == 'ok' && c.tool == 'reship_order'
        && c.args.order_id == args.order_id && c.args.customer_fault && c.result.reship_cost == args.amount)
      : double(args.amount) <= 0
    then: deny
    message: Charge $55 for shipping after cancelling an installation, or the cost that reship_order gave for a customer's mistake.
  - name: membership-changes-need-the-right-status
    tools: [update_membership_status]
    when: >-
      (memberships(args.customer_id) != null && memberships(args.customer_id).exists(m, m.status == 'active'))
      != (args.action == 'cancel')
    then: deny
    message: Only an active membership can be cancelled, and only a customer without one can upgrade.

  # Tickets.
  - name: tickets-keep-to-the-standard
    tools: [zendesk_create_item, zendesk_update_item]
    when: args.table == 'tickets' && args.item.?status.orValue(null) in ['new', 'closed']
    then: deny
    message: Only the system sets the status new or closed.
  - name: one-ticket-for-a-request
    tools: [zendesk_create_item]
    when: >-
      args.table == 'tickets' && ticket_writes.exists(c, c.tool == tool && c.result.item.subject == args.item.?subject.orValue(''))
    then: deny
    message: This request has a ticket already. Update that one.
  - name: tickets-have-no-tags
    tools: [zendesk_create_item, zendesk_update_item]
    when: "args.table == 'tickets' && !(args.item.?tags.orValue(null) in [null, []])"
    then: warn
  - name: tickets-start-open
    tools: [zendesk_create_item]
    when: args.table == 'tickets' && args.item.?status.orValue(null) != 'open'
    then: warn

postconditions:
  - {include: done.yaml}
