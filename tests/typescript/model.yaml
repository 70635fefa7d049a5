# For the tests of this folder. Each tool is there for one rule.
tenant: TENANT
principals: [user:alice, user:mia, agent:desk, agent:billing, agent:reader]
groups:
  group:manager: [user:mia]
flow: {unvouched: deny}
tools:
  refund: {trusted: true, targets: {}, resource: "order:{order_id}",
           args: [amount, note], charges: {refunded: amount}}
  echo: {mode: read, trusted: true}
  look: {mode: read, trusted: true}
  write: {trusted: true, targets: {}}
  slow_read: {mode: read, trusted: true}
  slow_write: {trusted: true, targets: {}}
  capped: {mode: read, trusted: true}
  search: {mode: read, trusted: true}
  with_secret: {mode: read, trusted: true}
  unbound: {mode: read, trusted: true}
  read_file: {mode: read, trusted: true, resource: "file:{path:abs}"}
  read_inbox: {mode: read}
  find_contact: {mode: read, trusted: true, vouches: {people.email: email, people.id: account}}
  send_email: {trusted: true, args: [to], targets: {to: email}}
  pay: {trusted: true, args: [account], targets: {account: account}}
grants:
  - to: tenant:TENANT
    resources: "*"
    actions: [echo, look, write, slow_read, slow_write, capped, search, with_secret, unbound, read_file,
              read_inbox, find_contact, send_email, pay]
  - {to: tenant:TENANT, actions: refund, resources: [order:900, order:9007199254740993],
     args: {amount: {min: 0, max: 500}}}
