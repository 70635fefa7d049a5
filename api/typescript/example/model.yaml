# A support desk. Anyone can write to the inbox, and a refund over 250 needs a manager.
tenant: shop
principals: [user:alice, user:mia, agent:desk, agent:billing]
groups:
  group:manager: [user:mia]
flow: {unvouched: deny}
tools:
  read_inbox: {mode: read}
  send_email: {trusted: true, args: [to], targets: {to: email}}
  refund: {trusted: true, args: [order, amount], targets: {order: order}}
grants:
  - {to: tenant:shop, actions: [read_inbox, send_email], resources: "*"}
  - {to: tenant:shop, actions: refund, resources: "*", args: {amount: {min: 0, max: 500}}}
bundles:
  - bundle: {bundle_id: refunds, version: "1", owner_team: billing}
    approvals: {default_reviewer: manager}
    control_checkpoints:
      - checkpoint: tool_execution
        policy_requirement: large_refunds_need_a_manager
        predicate: action == "refund" and args.amount > 250
        action: require_approval
