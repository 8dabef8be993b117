# What the records must show before the agent may say "done". The names are the `let` values of workflow.yaml.
expect:
  - name: open-exception-keeps-ticket-on-hold
    record: ticket
    # Unless the customer was compensated: the policy treats a long exception as a late delivery.
    when: >-
      orders_named.exists(id, shipments(id) != null && shipments(id).exists(s,
        has(s.tracking_status) ? s.tracking_status == 'exception'
        : tracking(s.tracking_number) != null && tracking(s.tracking_number).status == 'exception')
      && !refunds.exists(r, r.order_id == id && r.refund_reason == 'late_delivery_compensation'))
    fields: {status: hold}
    message: The carrier's exception on the order is still open
  - name: every-request-has-a-ticket
    record: ticket
    when: ticket_writes.size() == 0
    where: {type: incident}
    message: Create or update a ticket for the request
  - name: a-run-serves-one-customer
    record: ticket
    that: ticket_writes.all(c, ticket(c.result.item.id).requester_id == after.requester_id)
    message: The run changed the tickets of more than one customer
  - name: ticket-is-filed-and-finished
    record: ticket
    fields: {type: incident, assignee_id: "2"}
    that: after.status in ['pending', 'hold', 'solved']
    message: A ticket is an incident, assigned to 2, and ends pending, on hold or solved
  - name: priority-follows-tier-and-issue
    record: ticket
    that: after.priority in priorities
    message: "The priority must be one of {{ priorities }}"
  - name: waiting-keeps-ticket-on-hold
    record: ticket
    when: only_ticket && waiting
    fields: {status: hold}
    message: A return, a warranty claim or a repair is still to be completed
  - name: finished-work-solves-the-ticket
    record: ticket
    # An exchange may end either way, and so may an order of which only a part could be replaced.
    when: >-
      only_ticket && acted && !waiting && returns.size() == 0
      && replacements.all(r, order_lines(r.original_order_id).size() == replacements.size())
    fields: {status: solved}
    message: Nothing is left to wait for
  - name: hold-needs-a-reason
    record: ticket
    # A missing parcel is urgent, and its investigation leaves no record.
    when: after.status == 'hold' && (before == null || before.status != 'hold') && after.priority != 'urgent'
    that: >-
      waiting || returns.size() > 0 || orders_named.exists(id, order(id).status in ['pending_payment', 'shipped']
        || order_lines(id).exists(l, stock(l.sku) != null && stock(l.sku).available_quantity == 0))
    message: The ticket is on hold, but no return, claim, repair, payment, delivery or restock is awaited

  - name: return-cancels-its-installation
    record: rma
    when: >-
      order(after.order_id).status == 'installation_scheduled' && order(after.order_id).?installation_service_id.orValue(null) != null
      && !replacements.exists(r, r.original_order_id == after.order_id)
    that: installation(order(after.order_id).installation_service_id).status == 'cancelled'
    message: The returned appliance is still to be installed
  - name: exchange-has-its-replacement
    record: rma
    when: after.refund_amount == 0
    that: replacements.exists(r, r.original_order_id == after.order_id)
    message: The return refunds nothing, and no replacement was ordered
  - name: installation-goes-with-its-order
    record: installation
    when: cancelled_jobs.exists(j, j.job_id == key && j.cancellation_reason == 'customer_cancelled_order')
    that: order(after.order_id).status == 'cancelled' || returns.exists(r, r.order_id == after.order_id)
    message: The installation was cancelled with its order, but the order is neither cancelled nor returned
  - name: ship-only-is-refunded-and-charged
    record: installation
    when: cancelled_jobs.exists(j, j.job_id == key && j.cancellation_reason == 'customer_wants_ship_only')
    that: >-
      refunds.exists(r, r.order_id == after.order_id && r.amount == after.service_cost)
      && charges.exists(c, c.order_id == after.order_id && c.charge_reason == 'installation_cancelled_shipping')
    message: Refund the installation, and charge for shipping
  - name: our-long-delay-is-compensated
    record: installation
    when: >-
      reschedules.exists(r, r.job_id == key && r.reschedule_reason in ['technician_unavailable', 'weather_delay'])
      && after.scheduled_date - before.scheduled_date > duration('168h') && customer(after.customer_id).customer_score >= 40
    that: refunds.exists(r, r.order_id == after.order_id && r.refund_reason == 'late_delivery_compensation')
    message: We put the installation off by more than seven days, so compensation is due
  - name: customers-mistake-pays-for-reshipping
    record: order
    when: reshipments.exists(r, r.order_id == key && r.customer_fault)
    that: charges.exists(c, c.order_id == key && c.charge_reason == 'reship_fee')
    message: Charge the customer for shipping it again
