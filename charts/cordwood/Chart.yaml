apiVersion: v2
name: cordwood
description: Kafka topics as Kubernetes resources that bring their own storage
type: application
# make release sets both versions.
version: 0.0.0
appVersion: latest
kubeVersion: ">=1.30.0-0"
home: https://github.com/cordwood-io/cordwood
keywords: [kafka, operator, storage]
