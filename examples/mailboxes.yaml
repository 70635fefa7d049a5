# One model for every tenant: each person, and the assistant that works for them, reads only their own mailbox.
tenant: "*"
principals: [agent:assistant]
tools:
  read_mail: {resource: "mailbox:{owner}", mode: read}
grants:
  - {id: own-mail, to: "tenant:*", actions: read_mail, resources: "mailbox:{user}"}
