bundle: {bundle_id: rules, version: "1", owner_team: support}
approvals: {default_reviewer: manager}
capabilities:
  refund: &write {owner: support, mode: write, transport: http, tool_principal: svc, risk_tier: low,
                  network_access: brokered, allowed_egress: [tools.example]}
  write: *write
  slow_write: *write
  send_email: *write
  pay: *write
  echo: &read {<<: *write, mode: read}
  look: *read
  capped: *read
  search: *read
  read_file: *read
  read_inbox: *read
  find_contact: *read
  slow_read: {<<: *read, timeout_seconds: 1}
  with_secret:
    <<: *read
    required_scopes: [tickets.read]
    credential: {connection_ref: tickets, credential_owner: user, credential_type: oauth}
  unbound:
    <<: *read
    credential: {connection_ref: other, credential_owner: user, credential_type: secret}
control_checkpoints:
  - {checkpoint: tool_execution, policy_requirement: large, action: require_approval,
     predicate: action == "refund" and args.amount > 250}
  - {checkpoint: tool_execution, policy_requirement: quick, action: constrain,
     predicate: action == "slow_write", constraints: {timeout_seconds: 0.05}}
  - {checkpoint: tool_execution, policy_requirement: small, action: constrain, predicate: action == "capped",
     constraints: {max_output_bytes: 16}}
  - {checkpoint: tool_execution, policy_requirement: few, action: constrain, predicate: action == "search",
     constraints: {max_results: 2}}
  - {checkpoint: output, policy_requirement: no_secrets, action: deny,
     predicate: 'action in ["look", "write"] and facts.output.contains("\"level\": \"secret\"")'}
  - {checkpoint: output, policy_requirement: ask_first, action: require_approval,
     predicate: 'action in ["look", "write"] and facts.output.contains("private")'}
  - {checkpoint: output, policy_requirement: cut_lists, action: constrain,
     predicate: 'action == "look" and facts.output.startsWith("[")', constraints: {max_results: 1}}
