// Package renovate checks docs/renovate.json with the real Renovate. Its test has the build tag renovate.
package renovate
