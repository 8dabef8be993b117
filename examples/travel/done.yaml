# What the records must show before the agent may say "done". The names are the `let` values of workflow.yaml.
expect:
  # Money.
  - name: cancellation-is-refunded
    record: booking
    when: before.booking_status == 'confirmed' && after.booking_status == 'cancelled'
    that: cancellation_refund - refunded_for_cancelling < 0.01
    message: "${{ cancellation_refund }} is due for cancelling, and ${{ refunded_for_cancelling }} was refunded"
  - name: modification-is-paid-for
    record: booking
    when: >-
      after.booking_status == 'confirmed' && ['check_in_date', 'check_out_date', 'room_type', 'board_type', 'adults_count',
      'children_count'].exists(field, after[field] != before[field])
    # A special request may have a fee of its own.
    that: >-
      cel.bind(over, party_charged - party_refunded - price_difference - change_fee,
        over > -0.01 && (over < 0.01 || after.special_requests != before.special_requests))
    message: "The price changed by ${{ price_difference }}, the fee is ${{ change_fee }}, and ${{ party_charged - party_refunded }} was charged"
  - name: early-and-late-hours-are-paid-for
    record: booking
    when: >-
      !platinum && after.special_requests.exists(text, !(text in before.special_requests)
        && text.matches('(?i)early check.?in|late check.?out'))
    that: party_charged >= 25
    message: An early check-in or a late checkout has a fee
  - name: compensation-counts-as-a-complaint
    record: transactions
    when: refunds.exists(r, r.booking_reference == key && r.reason == 'post_stay_compensation')
    that: >-
      succeeded.exists(c, c.tool == 'crm_api_update_customer_info' && c.args.customer_id == booking(key).customer_id
        && c.args.?complaint_count.orValue(null) != null)
    message: Add one to the customer's complaint count
  - name: one-complaint-for-each-compensation
    record: customer
    when: after.complaint_count != before.complaint_count || refunds.exists(r, r.reason == 'post_stay_compensation')
    that: after.complaint_count == before.complaint_count + 1

  # How a ticket ends.
  - name: every-request-has-a-ticket
    record: ticket
    when: ticket_writes.size() == 0
    where: {assignee_id: AG-83945}
    message: Create or update a ticket for the request
  - name: ticket-is-filed-and-finished
    record: ticket
    when: is_ours
    fields: {assignee_id: AG-83945}
    that: after.status in ['pending', 'hold', 'solved'] && after.type != 'problem' && request != null
    message: A ticket is assigned to AG-83945, names its request, and ends pending, on hold or solved
  - name: solved-means-resolved
    record: ticket
    # A system error may leave a finished request on hold, and a reopened ticket keeps its old resolution.
    when: is_ours && (after.status == 'solved' || newly_resolved && !(after.status == 'hold' && escalation_reason == 'system-error'))
    that: (after.status == 'solved') == !(resolution in [null, 'escalated-hotel'])
    message: A ticket is solved when it has a resolution, and only then
  - name: held-change-keeps-ticket-on-hold
    record: ticket
    when: is_ours && calls.exists(c, c.status == 'held')
    fields: {status: hold}
    message: A call still awaits approval
  - name: large-corporate-change-waits-on-hold
    record: ticket
    when: >-
      is_ours && booked != null && request != null && request.startsWith('modify-') && resolution == null
      && account_tier == 'mid_market' && booked.booking_value >= 1000
    fields: {status: hold}
    message: The change needs a manager's approval
  - name: escalation-keeps-ticket-on-hold
    record: ticket
    when: is_ours && escalated_as.size() > 0 && party_changed.size() == 0 && party_refunded == 0
    fields: {status: hold}
    that: escalation_reason in escalated_as
    message: "The ticket waits for the hotel, with the escalation_reason {{ escalated_as[0] }}"
  - name: escalation-was-made
    record: ticket
    when: >-
      is_ours && booked != null && !(escalation_reason in [null, 'system-error'])
      && (before == null || before.?escalation_reason.orValue(null) != escalation_reason)
    that: escalated_as.size() > 0
    message: The ticket says that it was escalated, and the hotel was never told

  # A ticket says what happened.
  - name: completed-request-is-on-the-booking
    record: ticket
    when: is_ours && newly_resolved && resolution == 'modification-completed'
    that: party_changed.size() > 0 && (request != 'add-special-request' || party_changed.all(b, b.special_requests.size() > 0))
    message: The ticket says that the booking was changed, and it was not
  - name: refunded-cancellation-is-cancelled
    record: ticket
    when: is_ours && request == 'cancel-booking' && resolution in ['refund-full', 'refund-partial']
    that: party.exists(reference, booking(reference).booking_status == 'cancelled')
    message: The booking is not cancelled
  - name: ticket-states-the-refund
    record: ticket
    when: is_ours && after.?refund_amount.orValue(null) != null || is_ours && party_refunded > 0
    # A reopened ticket may keep its earlier refund, and a second ticket on the booking may have none.
    that: >-
      after.refund_amount == party_refunded
      || before != null && before.?refund_amount.orValue(null) != null && after.refund_amount == before.refund_amount + party_refunded
      || after.refund_amount == 0 && ticket_writes.exists(c, c.result.item.id != key && ticket(c.result.item.id).?refund_amount.orValue(0) == party_refunded)
    message: "refund_amount must be the ${{ party_refunded }} that was refunded"
  - name: refund-was-made
    record: ticket
    when: is_ours && newly_resolved && resolution in ['refund-full', 'refund-partial']
    that: party_refunded > 0
    message: The ticket says that a refund was made, and none was
  - name: ticket-mirrors-the-booking
    record: ticket
    when: is_ours && booked != null
    fields:
      hotel_id: =booked.hotel_id
      corporate_account_id: =booked.?corporate_account_id.orValue(null)
      group_booking_id: =booked.?group_booking_id.orValue(null)
    that: after.?booking_value.orValue(null) in ticket_values
    message: "The ticket must mirror its booking, with a booking_value in {{ ticket_values.distinct() }}"
  - name: ticket-has-the-check-in-date
    record: ticket
    # While a change of dates waits, the ticket may hold the date that was asked for.
    when: >-
      is_ours && booked != null && (request != 'modify-dates' || after.status == 'solved')
      && (after.?check_in_date.orValue(null) != null || request != null && request.matches('^(modify|cancel)'))
    that: after.?check_in_date.orValue(null) == booked.check_in_date
    message: "check_in_date must be {{ booked.check_in_date }}"
  - name: work-done-is-a-task
    record: ticket
    when: is_ours && (party_changed.size() > 0 || party_refunded > 0) && !(resolution in ['information-provided', null])
    fields: {type: task}
  - name: priority-follows-check-in
    record: ticket
    when: is_ours
    that: after.priority in priorities
    message: "The priority must be one of {{ priorities.distinct() }}"
  - name: ticket-has-one-user-tag
    record: ticket
    when: is_ours
    that: tags.exists_one(tag, tag in ['b2c-customer', 'corporate-account', 'group-coordinator', 'hotel-partner'])
    message: Tag the ticket with exactly one kind of user
  - name: timing-tag-follows-check-in
    record: ticket
    when: is_ours && booked != null && booked.booking_status == 'confirmed' && !('hotel-partner' in tags) && !('past' in timings)
    that: "timings.exists(t, tags.filter(tag, tag.startsWith('check-in-')) == ['check-in-' + (t in ['today', '24h'] ? t : 'upcoming')])"
    message: Tag the ticket check-in-today, check-in-24h or check-in-upcoming, as its booking requires
