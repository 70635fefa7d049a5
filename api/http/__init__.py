"""The HTTP service. `app.Service` is the application, and `server.serve` runs it."""
