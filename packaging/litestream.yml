# Replicates Hookwell's database to S3 with Litestream 0.5. See docs/lost-machine.md.
#
# Copy it to /etc/litestream.yml and fill in the replica. Leave meta-path and
# min-checkpoint-page-count at their defaults: Hookwell relies on them.

dbs:
  - path: /var/lib/hookwell/hookwell.db
    # With sync-interval and the time of an upload, this is how far the replica lags.
    monitor-interval: 1s
    # Erased data leaves the write-ahead log at a checkpoint.
    checkpoint-interval: 10s
    # Out of reach. Otherwise Litestream blocks writing whenever a long backup makes the log grow.
    truncate-page-n: 1000000000
    replica:
      type: s3
      bucket: YOUR_BUCKET
      path: hookwell
      region: us-east-1
      # For a service other than Amazon's.
      # endpoint: https://s3.example.com
      access-key-id: YOUR_KEY_ID
      secret-access-key: YOUR_SECRET_KEY
      sync-interval: 100ms

# Litestream keeps recent pages in the data directory. These settings clear them within a minute.
l0-retention: 10s
l0-retention-check-interval: 5s
levels:
  - interval: 20s
  - interval: 5m
  - interval: 1h

# You can go back a day. Erased data stays in the replica for about the sum of the two.
snapshot:
  interval: 24h
  retention: 24h

logging:
  level: warn
