package kubernetes

// OpenWithAccountDir stands a directory in for the pod's service account.
var OpenWithAccountDir = open
