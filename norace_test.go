//go:build !race

package picket_test

const raceDetector = false
