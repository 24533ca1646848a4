// Package alarm is a timer for something that happens many times a second in an idle process.
// On Linux it wakes one thread once, where a time.Timer wakes three, six times in all.
package alarm
