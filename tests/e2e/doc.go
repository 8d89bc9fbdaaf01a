// Package e2e proves the built-in addons with real pods, on one real node in private Linux namespaces.
// Its tests have the build tag e2e; `make e2e` runs them.
package e2e
