package resp

// wholeBulk returns the size of the bulk string at the start of p and where its payload
// starts, if it is all there and has a plain header of up to seven digits; otherwise zero.
// It is the scanners' short cut through most values. They take the rest a step at a time.
func wholeBulk(p []byte) (size, start int) {
	const shortest, maxDigits = len("$0\r\n\r\n"), 7
	if len(p) < shortest || p[0] != '$' || p[1]-'0' > 9 {
		return 0, 0
	}
	length, i := int(p[1]-'0'), 2
	for ; length > 0 && i <= maxDigits && i < len(p)-2 && p[i]-'0' <= 9; i++ {
		length = length*10 + int(p[i]-'0')
	}
	size = i + 2 + length + 2
	if size > len(p) || p[i] != '\r' || p[i+1] != '\n' {
		return 0, 0
	}
	return size, i + 2
}
