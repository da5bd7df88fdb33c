# Optional: a login for the TLS listener. The Secret billing then holds all that a client needs.
apiVersion: cordwood.io/v1alpha1
kind: TopicUser
metadata:
  name: billing
spec:
  grants:
  - resource: {type: Topic, name: orders}
    operations: [Read, Write]
  - resource: {type: Group, name: billing, patternType: Prefix}
    operations: [Read]
