package arc402test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/crypto/sha3"
)

// chainID is that of local test chains.
const chainID = 31337

// chain stands in for a node and a bundler. It has a sound wallet and no agreements, and takes every operation.
type chain struct {
	mu       sync.Mutex
	accepted []string
	commits  map[string]string // root hashes by agreement
}

// selector returns how a call of a contract's function begins, in hex.
func selector(signature string) string {
	hash := sha3.NewLegacyKeccak256()
	hash.Write([]byte(signature))
	return hex.EncodeToString(hash.Sum(nil)[:4])
}

// word returns a value as a contract returns it.
func word(digits string) string { return fmt.Sprintf("0x%064s", digits) }

func (c *chain) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	calls := gjson.ParseBytes(body)
	var replies []object
	for _, call := range calls.Array() {
		reply := object{"jsonrpc": "2.0", "id": call.Get("id").Value()}
		if result := c.answer(call.Get("method").String(), call.Get("params.0")); result != nil {
			reply["result"] = result
		} else {
			reply["error"] = object{"code": 3, "message": "execution reverted", "data": "0x"}
		}
		replies = append(replies, reply)
	}
	w.Header().Set("Content-Type", "application/json")
	if calls.IsArray() {
		_ = json.NewEncoder(w).Encode(replies)
	} else if len(replies) == 1 {
		_ = json.NewEncoder(w).Encode(replies[0])
	}
}

// answer returns nil for a call that fails.
func (c *chain) answer(method string, param gjson.Result) any {
	switch method {
	case "eth_chainId":
		return fmt.Sprintf("%#x", chainID)
	case "eth_getCode", "eth_blockNumber", "eth_newFilter":
		return "0x01"
	case "eth_getBalance":
		return "0xde0b6b3a7640000"
	case "eth_getLogs", "eth_getFilterChanges":
		return []string{}
	case "pimlico_getUserOperationGasPrice":
		price := object{"maxFeePerGas": "0x1", "maxPriorityFeePerGas": "0x1"}
		return object{"slow": price, "standard": price, "fast": price}
	case "eth_sendUserOperation":
		c.take(param.Get("callData").String())
		return word("1")
	case "eth_call":
		for signature, value := range map[string]string{
			"owner()": Wallet[2:], "frozen()": "0", "authorizedMachineKeys(address)": "1", "getNonce(address,uint192)": "0",
		} {
			if strings.HasPrefix(param.Get("data").String(), "0x"+selector(signature)) {
				return word(value)
			}
		}
	}
	return nil
}

// take notes the call that an operation makes the wallet pass on.
func (c *chain) take(callData string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	agreement := func(args string) string {
		n, _ := new(big.Int).SetString(args[:64], 16)
		return n.String()
	}
	if _, args, found := strings.Cut(callData, selector("accept(uint256)")); found {
		c.accepted = append(c.accepted, agreement(args))
	} else if _, args, found := strings.Cut(callData, selector("commitDeliverable(uint256,bytes32)")); found {
		c.commits[agreement(args)] = "0x" + args[64:128]
	}
}

// Accepted implements [Daemon].
func (r *Real) Accepted() []string {
	r.chain.mu.Lock()
	defer r.chain.mu.Unlock()
	return slices.Clone(r.chain.accepted)
}

// Committed returns the root hash that the daemon has sent to the chain for an agreement, or "".
func (r *Real) Committed(agreement string) string {
	r.chain.mu.Lock()
	defer r.chain.mu.Unlock()
	return r.chain.commits[agreement]
}
