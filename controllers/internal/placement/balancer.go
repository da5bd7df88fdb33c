package placement

import (
	"math"
	"slices"
)

// cost is what it takes to give a partition to a daemon.
type cost int

const (
	kept  cost = iota // the daemon has it
	begun             // the daemon is getting it
	fresh             // the daemon must start from nothing
	costs
)

// balancer gives each partition a set of daemons: with the least penalty, then with even loads, then at the least cost.
//
// It is a minimum-cost flow. Each partition first takes its cheapest set. Load then passes from fuller to emptier
// daemons along cheapest chains of exchanges, where an exchange swaps one daemon for another in one partition's set at
// the same penalty. Taking only cheapest chains keeps the whole as cheap as it can be for its loads.
type balancer struct {
	daemons int
	cost    func(partition, daemon int) cost
	// penalty is that of adding daemon to others in the partition's set.
	penalty func(partition int, others []int, daemon int) int

	sets [][]int
	load []int
	// exchanges counts the partitions that can swap one daemon for another, by the cost of each of the two.
	exchanges [][costs][costs]int32
	// cursor is where the search for a partition to exchange in resumes.
	cursor int
}

func (b *balancer) solve(partitions, size int) [][]int {
	b.sets, b.load = make([][]int, partitions), make([]int, b.daemons)
	// Copies that exist are counted first, so that new ones go where there is room.
	settled := true
	for _, dearest := range []cost{kept, fresh} {
		for p := range b.sets {
			for len(b.sets[p]) < size {
				daemon := b.bestAddition(p)
				if b.cost(p, daemon) > dearest {
					settled = false
					break
				}
				b.sets[p] = append(b.sets[p], daemon)
				b.load[daemon]++
			}
		}
	}
	if settled && slices.Max(b.load)-slices.Min(b.load) <= 1 {
		return b.sets
	}
	b.exchanges = make([][costs][costs]int32, b.daemons*b.daemons)
	for p := range b.sets {
		b.countExchanges(p, 1)
	}
	for chain := b.bestChain(); chain != nil; chain = b.bestChain() {
		b.follow(chain)
	}
	return b.sets
}

func (b *balancer) bestAddition(p int) int {
	best, bestRank := -1, [3]int{}
	for i := range b.daemons {
		// Each partition starts elsewhere, so that ties do not pair up the same daemons every time.
		daemon := (i + p) % b.daemons
		if slices.Contains(b.sets[p], daemon) {
			continue
		}
		rank := [3]int{b.penalty(p, b.sets[p], daemon), int(b.cost(p, daemon)), b.load[daemon]}
		if best < 0 || slices.Compare(rank[:], bestRank[:]) < 0 {
			best, bestRank = daemon, rank
		}
	}
	return best
}

func (b *balancer) countExchanges(p int, delta int32) {
	for _, from := range b.sets[p] {
		others := without(b.sets[p], []int{from})
		penalty, fromCost := b.penalty(p, others, from), b.cost(p, from)
		for to := range b.daemons {
			if !slices.Contains(b.sets[p], to) && b.penalty(p, others, to) == penalty {
				b.exchanges[from*b.daemons+to][fromCost][b.cost(p, to)] += delta
			}
		}
	}
}

// weight orders exchanges by new copies, then by unfinished ones. Each also weighs 1, so that the shortest of equally
// cheap chains wins: only then do two exchanges in one partition not get in each other's way.
func (b *balancer) weight(from, to cost) int {
	step := b.daemons + 1
	scale := [costs]int{kept: 0, begun: step, fresh: step * step * 2}
	return scale[to] - scale[from] + 1
}

const unreachable = math.MaxInt

// cheapest returns the weight of the cheapest exchange of one daemon for another.
func (b *balancer) cheapest(from, to int) int {
	best := unreachable
	for fromCost, counts := range &b.exchanges[from*b.daemons+to] {
		for toCost, count := range counts {
			if count > 0 {
				best = min(best, b.weight(cost(fromCost), cost(toCost)))
			}
		}
	}
	return best
}

// bestChain returns daemons that each pass a partition to the next, if that evens out the loads, or leaves them as
// even at a lower cost. It returns nil when there is none.
func (b *balancer) bestChain() []int {
	levels := slices.Compact(slices.Sorted(slices.Values(b.load)))
	for _, level := range slices.Backward(levels[1:]) {
		distance, previous := b.chainsFrom(level)
		end := -1
		for daemon, load := range b.load {
			if distance[daemon] == unreachable || load >= level || load == level-1 && distance[daemon] >= 0 {
				continue
			}
			if end < 0 || load < b.load[end] || load == b.load[end] && distance[daemon] < distance[end] {
				end = daemon
			}
		}
		if end >= 0 {
			var chain []int
			for daemon := end; daemon >= 0; daemon = previous[daemon] {
				chain = append(chain, daemon)
			}
			slices.Reverse(chain)
			return chain
		}
	}
	return nil
}

// chainsFrom is Bellman-Ford from all daemons with the given load. No cycle is negative, or the sets would not be
// the cheapest for their loads.
func (b *balancer) chainsFrom(load int) (distance, previous []int) {
	distance, previous = slices.Repeat([]int{unreachable}, b.daemons), slices.Repeat([]int{-1}, b.daemons)
	var queue []int
	for daemon := range b.daemons {
		if b.load[daemon] == load {
			distance[daemon] = 0
			queue = append(queue, daemon)
		}
	}
	for len(queue) > 0 {
		from := queue[0]
		queue = queue[1:]
		for to := range b.daemons {
			weight := b.cheapest(from, to)
			if weight == unreachable || distance[from]+weight >= distance[to] {
				continue
			}
			distance[to], previous[to] = distance[from]+weight, from
			if !slices.Contains(queue, to) {
				queue = append(queue, to)
			}
		}
	}
	return distance, previous
}

// follow makes a chain's exchanges. All are chosen before any is made, since each changes the counts.
func (b *balancer) follow(chain []int) {
	partitions := make([]int, len(chain)-1)
	for i := range partitions {
		partitions[i] = b.findExchange(chain[i], chain[i+1])
	}
	for i, p := range partitions {
		b.countExchanges(p, -1)
		b.sets[p][slices.Index(b.sets[p], chain[i])] = chain[i+1]
		b.countExchanges(p, 1)
	}
	b.load[chain[0]]--
	b.load[chain[len(chain)-1]]++
}

// findExchange returns a partition that offers the cheapest exchange of one daemon for another. The counts say that
// there is one.
func (b *balancer) findExchange(from, to int) int {
	weight := b.cheapest(from, to)
	for {
		b.cursor = (b.cursor + 1) % len(b.sets)
		p, set := b.cursor, b.sets[b.cursor]
		if !slices.Contains(set, from) || slices.Contains(set, to) || b.weight(b.cost(p, from), b.cost(p, to)) != weight {
			continue
		}
		if others := without(set, []int{from}); b.penalty(p, others, from) == b.penalty(p, others, to) {
			return p
		}
	}
}
