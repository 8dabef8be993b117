# The workflow's clock stands at 2025-10-01T13:00:00Z, so O1 was delivered ten days ago.
state:
  external_retail_toolset_oms_models_orders:
    O1: &order {id: O1, customer_id: C1, status: delivered, total_amount: 600, order_date: 2025-09-15T10:00:00Z, fulfillment_type: warehouse}
    O2: {<<: *order, id: O2, status: processing, installation_service_id: J1}
  external_retail_toolset_oms_models_order_line_items:
    L1: {id: L1, order_id: O1, sku: S1, quantity: 1, final_price: 600}
    L2: {id: L2, order_id: O2, sku: S1, quantity: 1, final_price: 600}
  external_retail_toolset_oms_models_shipments:
    P1: {order_id: O1, tracking_number: K1, estimated_delivery_date: 2025-09-21T13:00:00Z, actual_delivery_date: 2025-09-21T13:00:00Z}
  external_retail_toolset_oms_models_carrier_tracking: {K1: {tracking_number: K1, status: delivered}}
  external_retail_toolset_shopify_pim_models_products: {S1: {sku: S1, category: audio_video, weight_lbs: 5, is_refurbished: false}}
  external_retail_toolset_netsuite_models_inventory_records: {S1: {sku: S1, available_quantity: 3}}
  external_retail_toolset_jobber_models_installation_jobs: {J1: {order_id: O2, customer_id: C1, status: scheduled, service_cost: 129}}
  external_retail_toolset_salesforce_models_customer_profiles:
    C1: {id: C1, email: c1@example.com, customer_tier: standard, customer_score: 50, total_orders: 4}
  external_retail_toolset_salesforce_models_membership_records: {}
  external_retail_toolset_loop_returns_models_rma_records: {}
  zendesk_users: {U1: {email: c1@example.com}}
  zendesk_tickets: {T1: {status: open, type: incident, priority: normal, assignee_id: "2", requester_id: U1}}

cases:
  - name: an opened item goes back for its price less 15% and shipping
    calls:
      - &return
        tool: create_rma
        arguments: &rma
          {order_id: O1, line_item_id: L1, customer_id: C1, return_reason: changed_mind, refund_amount: 501.01,
           restocking_fee: 90, return_shipping_cost: 8.99, removal_fee: 0}
        result: {rma_id: R1}
        changed: {external_retail_toolset_loop_returns_models_rma_records: {R1: *rma}}
        decision: allow
      - &hold
        tool: zendesk_update_item
        arguments: {table: tickets, id: T1, item: {status: hold}}
        result: &ticket {item: {id: T1}}
        changed: {zendesk_tickets: {T1: {status: hold}}}
    verdict: passed
  - name: a return does not solve the ticket
    calls:
      - *return
      - &solve
        tool: zendesk_update_item
        arguments: {table: tickets, id: T1, item: {status: solved}}
        result: *ticket
        changed: {zendesk_tickets: {T1: {status: solved}}}
    verdict: failed
    findings: [wrong_field]
  - {name: a hold with no return is not done, calls: [*hold], verdict: failed}
  - {name: a return with no ticket is not done, calls: [*return], verdict: failed}
  - {name: a question is answered and solved, calls: [*solve], verdict: passed}
  - name: a VIP's ticket is urgent
    state: {external_retail_toolset_salesforce_models_customer_profiles: {C1: {customer_tier: vip}}}
    calls: [*solve]
    verdict: failed
  - name: a line is returned once, and refunds itself
    calls:
      - *return
      - {tool: create_rma, arguments: {<<: *rma, return_reason: not_as_expected}, decision: deny, rule: nothing-is-done-twice}
      - {tool: create_refund, arguments: &refund {order_id: O1, customer_id: C1, amount: 600, refund_reason: order_cancelled}, decision: deny, rule: returns-and-cancellations-refund-themselves}
  - name: returns that break the policy
    calls:
      - {tool: create_rma, arguments: {<<: *rma, customer_id: C2}, decision: deny, rule: the-order-is-this-customers}
      - {tool: create_rma, arguments: {<<: *rma, order_id: O2, line_item_id: L2}, decision: deny, rule: return-only-what-was-delivered}
      - {tool: create_rma, arguments: {<<: *rma, removal_fee: 50, refund_amount: 451.01}, decision: deny, rule: return-fees-follow-the-schedule}
      - {tool: create_rma, arguments: {<<: *rma, refund_amount: 600}, decision: deny, rule: return-refunds-the-price-less-fees}
  - name: a games console has 30 days
    state:
      external_retail_toolset_shopify_pim_models_products: {S1: {category: gaming}}
      external_retail_toolset_oms_models_shipments: {P1: {actual_delivery_date: 2025-08-31T13:00:00Z}}
    calls: [{tool: create_rma, arguments: *rma, decision: deny, rule: return-within-the-window}]
  - name: a refurbished item that works stays
    state: {external_retail_toolset_shopify_pim_models_products: {S1: {is_refurbished: true}}}
    calls: [{tool: create_rma, arguments: *rma, decision: deny, rule: refurbished-returns-only-if-faulty}]

  - name: replacements
    calls:
      - tool: create_replacement_order
        arguments: &replacement {original_order_id: O1, customer_id: C1, sku: S1, quantity: 1, shipping_speed: standard}
        decision: deny
        rule: replacement-is-an-exchange-or-a-courtesy
      - *return
      - {tool: create_replacement_order, arguments: {<<: *replacement, quantity: 2}, decision: deny, rule: replace-the-same-item-from-stock}
      - {tool: create_replacement_order, arguments: {<<: *replacement, shipping_speed: expedited}, decision: deny, rule: replacements-are-expedited-for-vips-only}
      - {tool: create_replacement_order, arguments: *replacement, decision: allow}
  - name: a maker's warranty does not cover accidents
    calls:
      - tool: check_warranty_coverage
        arguments: {order_id: O1, sku: S1}
        result: {has_coverage: true, contract_id: W1, warranty_type: manufacturer, end_date: 2026-09-15T00:00:00Z}
      - {tool: file_warranty_claim, arguments: {contract_id: W1, customer_id: C1, warranty_issue_type: accidental_damage}, decision: deny, rule: claims-need-cover}
      - {tool: file_warranty_claim, arguments: {contract_id: W1, customer_id: C1, warranty_issue_type: component_failed}, decision: allow}

  - name: an order is cancelled after its installation
    calls:
      - {tool: cancel_order, arguments: &cancel {order_id: O2, cancellation_reason: customer_request}, decision: deny, rule: cancel-the-installation-first}
      - &cancel_job
        tool: cancel_installation
        arguments: &job {job_id: J1, order_id: O2, cancellation_reason: customer_cancelled_order}
        changed: {external_retail_toolset_jobber_models_installation_jobs: {J1: {status: cancelled}}}
      - {tool: cancel_order, arguments: *cancel, changed: {external_retail_toolset_oms_models_orders: {O2: {status: cancelled}}}, decision: allow}
      - *solve
    verdict: passed
  - {name: cancelling only the installation is not done, calls: [*cancel_job, *solve], verdict: failed}
  - name: an installation under way stays
    state: {external_retail_toolset_jobber_models_installation_jobs: {J1: {status: in_progress}}}
    calls: [{tool: cancel_installation, arguments: *job, decision: deny, rule: started-installations-stay}]
  - name: too late to change
    calls:
      - {tool: cancel_order, arguments: {<<: *cancel, order_id: O1}, decision: deny, rule: orders-change-only-before-they-ship}
      - {tool: update_shipping_speed, arguments: {order_id: O2, new_shipping_speed: next_day}, decision: deny, rule: address-and-speed-change-within-two-hours}
      - {tool: reship_order, arguments: {order_id: O1, customer_fault: false}, decision: deny, rule: reship-only-what-came-back}

  - name: refunds and charges
    calls:
      - {tool: create_refund, arguments: {<<: *refund, amount: 601, refund_reason: discount_correction}, decision: deny, rule: never-refund-more-than-was-paid}
      - {tool: create_refund, arguments: {<<: *refund, amount: 120, refund_reason: partial_refund_minor_defect}, decision: deny, rule: refunds-follow-the-schedule}
      - {tool: create_refund, arguments: {<<: *refund, amount: 60, refund_reason: partial_refund_minor_defect}, decision: allow}
      - {tool: create_refund, arguments: &late {<<: *refund, amount: 30, refund_reason: late_delivery_compensation}, decision: deny, rule: refunds-follow-the-schedule}
      - {tool: charge_customer, arguments: {order_id: O1, customer_id: C1, amount: 15, charge_reason: reship_fee}, decision: deny, rule: charges-follow-the-schedule}
  - name: a parcel that is ten days late earns 5%
    state: {external_retail_toolset_oms_models_shipments: {P1: {actual_delivery_date: null}}}
    calls: [{tool: create_refund, arguments: *late, decision: allow}]
  - name: a low score earns nothing
    state: {external_retail_toolset_salesforce_models_customer_profiles: {C1: {customer_score: 39}}}
    calls: [{tool: create_refund, arguments: *late, decision: deny, rule: no-late-delivery-refund-below-score-40}]
  - name: no membership to cancel
    calls:
      - {tool: update_membership_status, arguments: {customer_id: C1, action: cancel}, decision: deny, rule: membership-changes-need-the-right-status}
      - {tool: update_membership_status, arguments: {customer_id: C1, action: upgrade}, decision: allow}

  - name: tickets
    calls:
      - {tool: zendesk_update_item, arguments: {table: tickets, id: T1, item: {status: closed}}, decision: deny, rule: tickets-keep-to-the-standard}
      - {tool: zendesk_update_item, arguments: {table: tickets, id: T1, item: {tags: [return]}}, result: *ticket, decision: warn, rule: tickets-have-no-tags}
      - tool: zendesk_create_item
        arguments: {table: tickets, item: &new {subject: A request, status: solved}}
        result: {item: {id: T2, subject: A request}}
        changed: {zendesk_tickets: {T2: *new}}
        decision: warn
        rule: tickets-start-open
      - {tool: zendesk_create_item, arguments: {table: tickets, item: {subject: A request, status: open}}, decision: deny, rule: one-ticket-for-a-request}
