# What a guard does, in either language. The steps of a case are calls in one new task.
#   tool:    returns a value; or does: echo, throw, throw unsent, throw answered, throw disk, throw secret,
#            return error, return secret, return stream, hang
#   guard:   cuts (it applies max_results), secret (what its resolver returns)
#   expect:  result, or error with reason; `ran` is whether the tool ran; `logged` the statuses of its outcomes
an allowed call runs:
  - {call: refund, args: {order_id: 900, amount: 40}, returns: paid, result: paid, logged: [succeeded]}
a denied call does not run:
  - {call: refund, args: {order_id: 900, amount: 501}, error: Denied, reason: no_grant, ran: false, logged: []}
  - {call: nothing, error: Denied, reason: unknown_tool, ran: false, logged: []}
a large number is not rounded:
  - {call: refund, args: &big {order_id: 9007199254740993, amount: 0.1}, does: echo,
     result: *big, logged: [succeeded]}
  - {call: refund, args: {order_id: 9007199254740992, amount: 1},
     error: Denied, reason: no_grant, ran: false, logged: []}
odd keys and letters stay as they are:
  - {call: echo, args: &odd {__proto__: {a: 1}, toJSON: 1, isLosslessNumber: true, "é😀": [null]}, does: echo,
     result: *odd, logged: [succeeded]}
an approved call runs once:
  - &waits {call: refund, args: &large {order_id: 900, amount: 400},
            error: ApprovalRequired, ran: false, logged: []}
  - *waits
  - {answer: approved, call: refund, args: *large, returns: paid, result: paid, logged: [succeeded]}
  - *waits
a rejected call does not run:
  - *waits
  - {answer: rejected, call: refund, args: *large,
     error: Denied, reason: approval_rejected, ran: false, logged: []}
a write that throws is unknown, and is not repeated:
  - {call: write, does: throw, error: own, logged: [unknown]}
  - &in_doubt {call: write, error: Denied, reason: side_effect_unknown, ran: false, logged: []}
a write that was never sent has failed:
  - {call: write, does: throw unsent, error: own, logged: [failed]}
  - &again {call: write, returns: done, result: done, logged: [succeeded]}
a write that was answered with an error may be repeated:
  - {call: write, does: throw answered, error: own, logged: [unknown]}
  - {call: write, does: throw disk, error: own, logged: [unknown]}
  - {call: write, does: return error, result: error, logged: [unknown]}
  - *again
a read that throws has failed:
  - {call: echo, does: throw, error: own, logged: [failed]}
a write that times out is unknown:
  - {call: slow_write, does: hang, error: timeout, logged: [unknown]}
  - {<<: *in_doubt, call: slow_write}
the catalog's timeout holds too:
  - {call: slow_read, does: hang, error: timeout, logged: [failed]}
  - {call: slow_read, returns: 1, result: 1, logged: [succeeded]}
a result is measured in bytes:
  - {call: capped, returns: éééééééé, result: éééééééé, logged: [succeeded]}
  - &too_large {call: capped, returns: éééééééé.,
                error: Withheld, reason: output_too_large, logged: [succeeded, refused]}
  - {call: capped, returns: {a: [1, 2, 3]}, result: {a: [1, 2, 3]}, logged: [succeeded]}
  - {<<: *too_large, returns: {ab: [1, 2, 3]}}
a result that cannot be measured is withheld:
  - {call: capped, does: return stream,
     error: Withheld, reason: output_unreadable, logged: [succeeded, refused]}
a constraint is applied, or the call is refused:
  - {call: search, cuts: true, returns: [1, 2, 3], result: [1, 2], logged: [succeeded]}
  - {call: search, error: Denied, reason: constraint_unsupported, ran: false, logged: [failed]}
so is one of an output rule:
  - {call: look, cuts: true, returns: [1, 2], result: [1], logged: [succeeded]}
  - {call: look, returns: [1, 2], error: Withheld, reason: constraint_unsupported, logged: [succeeded, refused]}
an output rule reads the same text:
  - {call: look, returns: {a: [], level: secret},
     error: Withheld, reason: checkpoint_denied, logged: [succeeded]}
  - {call: look, returns: {level: open}, result: {level: open}, logged: [succeeded]}
a read's result can wait for approval, and a write's cannot:
  - {call: look, returns: private, error: ApprovalRequired, logged: [succeeded]}
  - {answer: approved, call: look, returns: private, result: private, logged: [succeeded]}
  - {call: write, returns: private, error: Withheld, reason: checkpoint_approval, logged: [succeeded]}
a credential is handed over, and kept out of results and errors:
  - {call: with_secret, secret: &token 'tok"en-123456', returns: fine, result: fine, logged: [succeeded]}
  - {call: with_secret, secret: *token, does: return secret,
     error: Withheld, reason: secret_in_output, logged: [succeeded, refused]}
  - {call: with_secret, secret: *token, does: throw secret, error: NarrowgateError, logged: [failed]}
  - {call: with_secret, secret: pass, returns: passenger, result: passenger, logged: [succeeded]}
a secret is found however JSON spells it:
  - &spelled {call: with_secret, secret: 'pä"ss-123456', does: return secret,
              error: Withheld, reason: secret_in_output, logged: [succeeded, refused]}
  - {<<: *spelled, does: "", returns: '{"token": "p\u00e4\"ss-123456"}'}
a password that is a common word counts only as a password:
  - &common {call: with_secret, secret: postgres, returns: "user: postgres", result: "user: postgres",
             logged: [succeeded]}
  - {<<: *common, returns: "Password: POSTGRES", result: "Password: POSTGRES"}
  - &shown {call: with_secret, secret: postgres, returns: {Password: postgres},
            error: Withheld, reason: secret_in_output, logged: [succeeded, refused]}
  - {<<: *shown, returns: "db://app:postgres@db.example"}
with no usable credential nothing runs:
  - {call: unbound, secret: *token, error: Denied, reason: credential_missing, ran: false, logged: [refused]}
  - {call: with_secret, error: Denied, reason: credential_unavailable, ran: false, logged: [refused]}
  - {call: with_secret, secret: "", error: Denied, reason: credential_unavailable, ran: false, logged: [failed]}
  - {call: with_secret, secret: {access_token: abc, scope: other},
     error: Denied, reason: insufficient_granted_scope, ran: false, logged: [failed]}
a result vouches by its fields alone:
  - {call: read_inbox, returns: hello, result: hello, logged: [succeeded]}
  - call: find_contact
    returns: &found {people: [{email: carol@partner.example, id: 9007199254740993, note: eve@evil.example}]}
    result: *found
    logged: [succeeded]
  - {<<: *again, call: send_email, args: {to: carol@partner.example}}
  - {<<: *again, call: pay, args: {account: 9007199254740993}}
  - &unvouched {call: send_email, args: {to: eve@evil.example},
                error: Denied, reason: unvouched_target, ran: false, logged: []}
  - {<<: *unvouched, call: pay, args: {account: 9007199254740992}}
