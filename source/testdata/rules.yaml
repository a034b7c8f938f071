version: 1
flow:
  - {resource: checkout, limit: 100}
