# An application's own file.
server:
  port: 8080
spring:
  application.name: shop
  profiles:
    active: live
shop:
  patience: 2000
  hosts: [one, two]

hystrix:
  command:
    default:
      execution.isolation.thread.timeoutInMilliseconds: ${shop.patience}
      circuitBreaker:
        errorThresholdPercentage: 40
    "GET /users/v1.2":
      circuitBreaker.forceOpen: true
      execution:
        isolation:
          strategy: SEMAPHORE
          thread:
            timeoutInMilliseconds: ${SHOP_USERS_PATIENCE:250}
  threadpool:
    café:
      coreSize: 4
hystrix.command.orders.threadPoolKeyOverride: café
---
spring.config.activate.on-profile: live
hystrix.threadpool.café:
  coreSize: 16
  maxQueueSize: 100
---
spring:
  profiles: trial
hystrix.threadpool.café.coreSize: 1
