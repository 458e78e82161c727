apiVersion: v2
name: threadmill
description: A bounded, elastic, observable thread pool in front of any program, over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
# The preStop hook's sleep action is on by default from 1.30.
kubeVersion: ">=1.30.0-0"
