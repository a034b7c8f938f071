# Every kind of rule and every field of format version 1.
version: 1
flow:
  - {id: orders, resource: "GET /orders/{id}", limit: 2, per: 1d}
  - {resource: mail, limit: 0.5, pace: true, maxWait: 4s, warmUp: 10s, coldFactor: 4, origin: batch, entrance: web}
  - {resource: "report/.*", regex: true, limit: 9, otherOrigins: true, related: orders, shadow: true}
  - {resource: sms, limit: 100, per: 1m, cluster: true}
concurrency:
  - {id: db, resource: "db.*", regex: true, limit: 20, origin: batch, entrance: web, shadow: true}
  - {resource: mail, limit: 3, otherOrigins: true, related: db, afterFlow: 1}
hotKeys:
  - {id: login, resource: login, arg: -1, limit: 5, per: 1m, burst: 2, cluster: {perInstance: true, fallback: closed},
     values: [{value: "7", limit: 1}, {value: 9007199254740993, limit: 2}, {value: 1.5, limit: 3}, {value: true, limit: 0}]}
  - {resource: "订单.*", regex: true, limit: 5, pace: true, maxWait: 0s, shadow: true}
  - {resource: export, limit: 1, concurrent: true}
breakers:
  - {id: pay, resource: payments, errorRatio: 0.5, inclusive: true, minCalls: 10, window: 10s, buckets: 5, openFor: 7s, probes: 2, probeTimeout: 3s}
  - {resource: "slow.*", regex: true, slowRatio: 1, slowerThan: 250ms, shadow: true}
defaultBreakers:
  - {errorCount: 50}
authority:
  - {id: admin, resource: admin, allow: [ops, audit], allowAnonymous: true}
  - {resource: "search.*", regex: true, deny: [crawler], shadow: true}
system: {id: host, maxQPS: 5000, maxConcurrency: 400, maxLatency: 2s, maxLoad: 64, loadWithoutBBR: true, maxCPU: 0.85, cpuWithBBR: true, shadow: true}
adaptive:
  - {id: search, resource: "search.*", regex: true, minLimit: 2, maxLimit: 200, maxWait: 50ms}
  - {inbound: true, shadow: true}
gateway:
  - {id: trial, resource: partners, by: header, name: X-Tenant, only: {prefix: trial-}, limit: 80, per: 10s, burst: 5}
  - {resource: partners, by: clientIP, limit: 10, pace: true, maxWait: 1s, shadow: true}
  - {resource: partners, limit: 30, concurrent: true}
apiGroups:
  - {name: partners, paths: [{exact: /status}, {prefix: /p/}, {contains: partner}, {glob: "/v2/**"}, {regex: "/v[3-9]/.*"}]}
