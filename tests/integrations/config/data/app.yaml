# Shared by every command.
defaults:
  timeout:
    duration: 2s
  breaker.error_percent: 40

group.storage.semaphore.limit: 2500

command:
  GET /users/v1.2:
    breaker:
      force_open: true
    timeout.duration: "250ms"
    thread_pool.name: café

pool:
  café:
    threads: 16
    queue: 100
