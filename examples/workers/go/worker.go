// A warm worker that answers with its payload in upper case.
package main

import (
	"bytes"
	"encoding/json"
	"os"
)

func main() {
	replies, _ := os.OpenFile(os.Getenv("THREADMILL_REPLIES"), os.O_WRONLY, 0)
	requests, _ := os.Open(os.Getenv("THREADMILL_REQUESTS"))
	in, out := json.NewDecoder(requests), json.NewEncoder(replies)
	out.Encode(map[string]bool{"ready": true})
	var request struct{ Payload []byte } // encoding/json reads and writes []byte as base64.
	for in.Decode(&request) == nil {
		out.Encode(map[string][]byte{"output": bytes.ToUpper(request.Payload)})
	}
}
