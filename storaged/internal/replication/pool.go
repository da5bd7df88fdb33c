package replication

import "sync"

// task is a job that is asked for again and again. Requests that arrive before it starts share a
// run, and it never runs beside itself, so a pool's queue holds each task once at most.
type task struct {
	run func()
	// Guarded by the pool's lock.
	wanted, running bool
	next            *task
}

// pool runs tasks in order of arrival on a bounded number of goroutines, and on none when idle.
type pool struct {
	work func() // p.drain, bound once so that starting a worker allocates nothing

	mu         sync.Mutex
	head, tail *task
	spare      int
	closed     bool
	workers    sync.WaitGroup
}

func newPool(workers int) *pool {
	p := &pool{spare: workers}
	p.work = p.drain
	return p
}

func (p *pool) schedule(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.wanted || p.closed {
		return
	}
	t.wanted = true
	if t.running {
		return
	}
	p.push(t)
	if p.spare > 0 {
		p.spare--
		p.workers.Add(1)
		go p.work()
	}
}

func (p *pool) push(t *task) {
	if p.head == nil {
		p.head = t
	} else {
		p.tail.next = t
	}
	p.tail = t
}

func (p *pool) drain() {
	defer p.workers.Done()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.head != nil {
		t := p.head
		p.head, t.next = t.next, nil
		t.wanted, t.running = false, true
		p.mu.Unlock()
		t.run()
		p.mu.Lock()
		t.running = false
		if t.wanted {
			p.push(t)
		}
	}
	p.spare++
}

// close refuses new requests and waits for those that were made.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.workers.Wait()
}
